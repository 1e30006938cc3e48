import type { ServerHttp2Session } from "node:http2";
import type { Socket } from "node:net";
import { badRequest, refuse } from "./accept.ts";
import type { Connection } from "./connection.ts";

/**
 * nghttp2 turns a malformed request away itself, and waits for an unfinished one for ever, both without a word. They
 * show only as a stream that it has begun and never announced, which is how they get their record and their deadline.
 */
export function watchHeads(connection: Connection, session: ServerHttp2Session, socket: Socket): void {
  let announced = -1;
  let begun = -1;
  let waiting = true;

  const report = (): void => {
    announced = begun;
    refuse(
      connection,
      badRequest("An HTTP/2 request's head was malformed, skipped, or not finished within limits.handshakeTimeout."),
    );
  };
  const giveUp = (): void => {
    report();
    // Requests under way may finish, unless an unfinished head is in their way: then they fall silent and time out.
    if (connection.exchanges.size > 0) session.close();
    else connection.socket.destroy();
  };
  const stopWaiting = (): void => {
    if (waiting) connection.clearDeadline();
    waiting = false;
  };
  const look = (): void => {
    if (session.destroyed) return;
    begun = session.state.lastProcStreamID || -1;
    if (begun <= announced || waiting) return;
    waiting = true;
    connection.setDeadline(giveUp);
  };

  connection.setDeadline(giveUp);
  session.once("remoteSettings", () => {
    stopWaiting();
    look();
  });
  // Node announces a stream a tick after it has read the head.
  socket.on("data", () => process.nextTick(look));
  session.on("stream", ({ id = 0 }) => {
    // Some clients number their first request higher, to leave room for priorities.
    if (id > announced + 2 && (announced > 0 || (begun > 0 && begun < id))) report();
    announced = id;
    stopWaiting();
  });
  session.once("close", () => begun > announced && report());
}
