import type { Socket } from "node:net";
import type { Problem } from "../exchange/problem.ts";
import { http } from "../http/builtin.ts";
import { type Headers, pairs } from "../http/message.ts";

// Writing to a socket that Node's HTTP server has handed over.

const LINGER_MS = 2000;

export function headBytes(firstLine: string, headers: Headers): Buffer {
  const lines = pairs(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.from(`${firstLine}\r\n${lines.join("")}\r\n`, "latin1");
}

export function statusLine(status: number): string {
  return `HTTP/1.1 ${status} ${http.STATUS_CODES[status] ?? ""}`;
}

export function problemBytes({ status, headers, bytes }: Problem, close: boolean): Buffer {
  const head = headBytes(statusLine(status), close ? [...headers, "Connection", "close"] : headers);
  return bytes ? Buffer.concat([head, bytes]) : head;
}

/** Closing with input unread sends a reset, which can overtake the last words. So input is read for a moment more. */
export function closeWith(socket: Socket, lastWords: Buffer | undefined): void {
  if (lastWords) socket.write(lastWords);
  socket.end(() => {
    const timer = setTimeout(() => socket.destroy(), LINGER_MS).unref();
    socket.once("close", () => clearTimeout(timer));
  });
  socket.resume();
}
