import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { Refused } from "../rules/refusal.ts";
import { refuse } from "./accept.ts";
import type { Connection } from "./connection.ts";

const MOST_PIPELINED = 32;

/** Node would read ahead without end, and hold kilobytes for each request of 18 bytes. A refusal would only queue too. */
export function holdPipelined(connection: Connection, socket: Socket, res: ServerResponse): void {
  if (++connection.pipelined <= MOST_PIPELINED) res.once("close", () => connection.pipelined--);
  else if (!socket.destroyed) {
    refuse(connection, new Refused("overloaded", `More than ${MOST_PIPELINED} requests were pipelined.`));
    destroyUntraced(socket);
  }
}

/** Node makes two errors for each of the thousands of requests in a read, and their stacks were most of a flood's cost. */
function destroyUntraced(socket: Socket): void {
  const { stackTraceLimit } = Error;
  socket.prependOnceListener("close", () => Object.assign(Error, { stackTraceLimit: 0 }));
  socket.once("close", () => Object.assign(Error, { stackTraceLimit }));
  // What it has buffered would still be parsed.
  socket.pause().destroy();
}
