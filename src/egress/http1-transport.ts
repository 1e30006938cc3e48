import type { Socket } from "node:net";

const INTERIM = /^HTTP\/1\.[01] 1/;
const STATUS_END = "HTTP/1.1 100".length;
const DIGIT_ONE = 0x31;

/**
 * undici fails a request on a `100 Continue` that it did not ask for, but skips any other interim answer, so a 100 is
 * shown to it as a 102. Call the result before each request.
 */
export function tolerateContinue(socket: Socket, headLimit: number): () => void {
  const read = socket.read.bind(socket);
  let atStatusLine = false;
  let partial: Buffer | undefined;
  socket.read = (size?: number): Buffer | null => {
    const piece: Buffer | null = read(size);
    if (!atStatusLine || !piece) return piece;
    const bytes = partial ? Buffer.concat([partial, piece]) : piece;
    if (bytes.length >= STATUS_END && bytes[STATUS_END - 3] !== DIGIT_ONE) {
      atStatusLine = false;
      partial = undefined;
      return bytes;
    }
    const interim = bytes.length < STATUS_END || INTERIM.test(bytes.toString("latin1", 0, STATUS_END));
    const end = interim ? bytes.indexOf("\r\n\r\n") : -1;
    partial = interim && end < 0 && bytes.length < headLimit ? bytes : undefined;
    if (partial) return socket.read();
    atStatusLine = end >= 0;
    if (!atStatusLine) return bytes;
    if (bytes.toString("latin1", STATUS_END - 3, STATUS_END) === "100") bytes.write("2", STATUS_END - 1);
    socket.unshift(bytes.subarray(end + 4));
    return bytes.subarray(0, end + 4);
  };
  return () => {
    atStatusLine = true;
  };
}
