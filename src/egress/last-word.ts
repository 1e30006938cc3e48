import type { Socket } from "node:net";

const LAST_WORD_MS = 1000;

/**
 * An origin may answer 413 and close while the upload goes on. Node drops a socket at the first failed write, with
 * that answer unread, so the failure waits while reading goes on.
 */
export function readOnAfterFailedWrite(socket: Socket): void {
  type Done = (error?: Error | null) => void;
  const patient =
    (done: Done): Done =>
    (error) => {
      if (error && !socket.destroyed) setTimeout(done, LAST_WORD_MS, error).unref();
      else done(error);
    };
  const { _write: write, _writev: writev } = socket;
  socket._write = (piece, encoding, done): void => write.call(socket, piece, encoding, patient(done));
  socket._writev = (pieces, done): void => writev?.call(socket, pieces, patient(done));
}
