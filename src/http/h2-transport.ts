import type { Socket } from "node:net";
import { Duplex } from "node:stream";

const LAST_READ_MS = 1000;

/**
 * What an HTTP/2 session is given in place of its socket. On a socket of its own, Node's session stops reading while
 * it writes and ignores a write that fails, so it never learns that a peer died in mid-transfer.
 */
export function transportOver(socket: Socket): Duplex {
  // A failed write is not passed on: what the peer said before it went must still be read. The end follows that.
  const send = (bytes: Buffer, done: () => void): void => void socket.write(bytes, () => done());
  const transport = new Duplex({
    read: () => void socket.resume(),
    write: (bytes, _encoding, done) => send(bytes, done),
    writev: (writes, done) => send(Buffer.concat(writes.map(({ chunk }) => chunk)), done),
    final(done): void {
      socket.end();
      done();
    },
    destroy(_error, done): void {
      socket.destroySoon();
      done(null);
    },
  });
  const ended = (): void => {
    socket.off("end", ended).off("close", ended).destroy();
    transport.push(null);
    // A session that has met a protocol error reads no more, and so would never come to the end.
    setTimeout(() => transport.destroy(), LAST_READ_MS).unref();
  };
  socket.on("data", (bytes: Buffer) => transport.push(bytes) || socket.pause());
  socket.on("end", ended).on("close", ended);
  return transport.on("end", () => transport.destroy());
}
