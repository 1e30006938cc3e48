import * as ws from "ws";
import { Masker } from "./masker.ts";
import { type Scan, unreadable } from "./scan.ts";

// `ws` exports these two, but its type declarations leave them out.
const { Receiver, Sender } = ws as unknown as {
  Receiver: new (options: Record<string, number | boolean>) => import("node:stream").Writable;
  Sender: { frame(data: Buffer, options: { fin: true; opcode: number; mask: false; readOnly: false }): Buffer[] };
};

const OPCODES = { text: 1, binary: 2, close: 8, ping: 9, pong: 10 } as const;
const NO_STATUS = 1005;
/** Each part of a message costs memory, however small it is. */
const PARTS = { maxFragments: 65_536, maxBufferedChunks: 65_536 };

/** Masks the messages of a WebSocket from the origin. A secret may span fragments, so each message goes on whole. */
export async function* maskWebSocket(pieces: AsyncIterable<Buffer>, scan: Scan): AsyncGenerator<Buffer> {
  const masker = new Masker(scan.secrets);
  const frames: Buffer[] = [];
  const relay = (opcode: number, data: Buffer): void => {
    frames.push(...Sender.frame(masker.push(data, true), { fin: true, opcode, mask: false, readOnly: false }));
  };
  let [closed, gathered] = [false, 0];
  const receiver = new Receiver({ ...PARTS, maxPayload: scan.messageLimit, skipUTF8Validation: true })
    .on("message", (data: Buffer, binary: boolean) => {
      gathered = 0;
      relay(binary ? OPCODES.binary : OPCODES.text, data);
    })
    .on("ping", (data: Buffer) => relay(OPCODES.ping, data))
    .on("pong", (data: Buffer) => relay(OPCODES.pong, data))
    .on("conclude", (code: number, reason: Buffer) => {
      closed = true;
      relay(OPCODES.close, Buffer.concat([Buffer.from(code === NO_STATUS ? [] : [code >> 8, code & 0xff]), reason]));
    })
    .on("error", () => {});
  for await (const piece of pieces) {
    if (closed) continue;
    gathered += piece.length;
    const error = await new Promise<NodeJS.ErrnoException | null | undefined>((done) => receiver.write(piece, done));
    // Pings between messages are counted too, but the next message clears the count.
    scan.hold(Math.min(gathered, scan.messageLimit));
    if (masker.found) scan.onMasked();
    yield Buffer.concat(frames.splice(0));
    if (error?.code === "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH")
      throw unreadable("a message is larger than limits.message");
    if (error) throw unreadable("its WebSocket frames are damaged");
  }
}
