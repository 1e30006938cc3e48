// HTTP/2 frame by frame (RFC 9113), for what Node's own peers never send: a bare reset, or many frames in one packet.
import { startOrigin } from "./origin.ts";

export const [DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY] = [0, 1, 3, 4, 7];
export const END_STREAM = 1;
const [ACK, END_HEADERS] = [1, 4];
const PREFACE = Buffer.from("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");

const uint32 = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");

function frame(type, flags, id, payload = Buffer.alloc(0)) {
  return Buffer.concat([uint32(payload.length).subarray(1), Buffer.from([type, flags]), uint32(id), payload]);
}

/** Names and values must be under 127 bytes. */
export function headers(id, fields, flags = 0) {
  const literal = (text) => String.fromCharCode(text.length) + text;
  const block = Object.entries(fields).map(([name, value]) => `\0${literal(name)}${literal(String(value))}`);
  return frame(HEADERS, flags | END_HEADERS, id, Buffer.from(block.join(""), "latin1"));
}

export const data = (id, bytes, flags = 0) => frame(DATA, flags, id, Buffer.from(bytes));
export const reset = (id, code) => frame(RST_STREAM, 0, id, uint32(code));
export const goaway = (lastId, code) => frame(GOAWAY, 0, 0, Buffer.concat([uint32(lastId), uint32(code)]));
export const CLIENT_START = Buffer.concat([PREFACE, frame(SETTINGS, 0, 0)]);

/** Gives the list that the socket's frames are added to. */
export function readFrames(socket, onFrame = undefined, skip = 0) {
  const frames = [];
  let rest = Buffer.alloc(0);
  let at = skip;
  socket.on("error", () => {}).resume();
  socket.on("data", (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= at + 9 && rest.length >= at + 9 + rest.readUIntBE(at, 3)) {
      const end = at + 9 + rest.readUIntBE(at, 3);
      const [type, flags] = rest.subarray(at + 3);
      frames.push({ type, flags, id: rest.readUInt32BE(at + 5), payload: rest.subarray(at + 9, end) });
      if (type === SETTINGS && !(flags & ACK)) socket.write(frame(SETTINGS, ACK, 0));
      onFrame?.(frames.at(-1));
      [rest, at] = [rest.subarray(end), 0];
    }
  });
  return frames;
}

/**
 * An origin whose `answer(id, send, socket)` is called for each request's head. It counts them in `heads`.
 * `heard` has the frames of its latest connection.
 */
export async function startFrameOrigin(host) {
  const origin = await startOrigin(undefined, { host, options: { ALPNProtocols: ["h2"] } });
  origin.server.removeAllListeners("secureConnection").on("secureConnection", (socket) => {
    const send = (...frames) => socket.write(Buffer.concat(frames));
    const onFrame = ({ type, id }) => type === HEADERS && ++origin.heads && origin.answer(id, send, socket);
    send(frame(SETTINGS, 0, 0));
    origin.heard = readFrames(socket, onFrame, PREFACE.length);
  });
  return Object.assign(origin, { heads: 0 });
}
