import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Problem } from "../exchange/problem.ts";
import { AGENT_LEFT, type Reply } from "../exchange/request.ts";
import { Cancellation } from "../http/cancellation.ts";
import { bodyFrom } from "../http/channel.ts";
import { contentLength, header, type Response } from "../http/message.ts";
import { pump } from "../http/pieces.ts";
import type { Refusal } from "../rules/refusal.ts";
import { accept } from "./accept.ts";
import type { Connection } from "./connection.ts";
import { closeWith, headBytes, problemBytes, statusLine } from "./raw.ts";

/** A fatal `access_denied` (RFC 8446, 6.2): the only refusal that an unopened tunnel can carry. */
const TLS_ALERT = Buffer.from([21, 3, 3, 0, 2, 2, 49]);

export function isWebSocketHandshake({ method, rawHeaders: headers }: IncomingMessage): boolean {
  const hasBody = header(headers, "transfer-encoding") !== undefined || (contentLength(headers) ?? 0) > 0;
  return method === "GET" && header(headers, "upgrade")?.toLowerCase() === "websocket" && !hasBody;
}

/** The agent's bytes wait until the origin has agreed, or they could be read as a request that nobody judged. */
export function serveWebSocket(connection: Connection, req: IncomingMessage, socket: Socket): void {
  const reply = new SocketReply(connection, socket, webSocketHead, (problem) => problemBytes(problem, true));
  const body = bodyFrom(socket, () => AGENT_LEFT);
  socket.once("end", () => reply.started || reply.cancellation.cancel(AGENT_LEFT));
  accept(connection, { wire: "websocket", method: "GET", url: req.url ?? "", headers: req.rawHeaders, body }, reply);
}

export function serveUnopened(connection: Connection, fault: Refusal | undefined): void {
  const { socket } = connection;
  const reply = new SocketReply(
    connection,
    socket,
    () => undefined,
    () => TLS_ALERT,
  );
  const body = bodyFrom(socket, () => AGENT_LEFT);
  accept(connection, { wire: "tunnel", method: "CONNECT", url: "", headers: [], body, fault }, reply);
}

function webSocketHead({ status, headers }: Response): Buffer {
  const framing = status === 101 ? ["Connection", "Upgrade", "Upgrade", "websocket"] : ["Connection", "close"];
  return headBytes(statusLine(status), [...headers, ...framing]);
}

/** A reply that has its socket to itself, and ends by closing it. */
class SocketReply implements Reply {
  readonly cancellation = new Cancellation();
  started = false;
  readonly #connection: Connection;
  readonly #socket: Socket;
  readonly #head: (response: Response) => Buffer | undefined;
  readonly #refusal: (problem: Problem) => Buffer;

  constructor(
    connection: Connection,
    socket: Socket,
    head: (response: Response) => Buffer | undefined,
    refusal: (problem: Problem) => Buffer,
  ) {
    this.#connection = connection;
    this.#socket = socket;
    this.#head = head;
    this.#refusal = refusal;
  }

  async send(response: Response): Promise<void> {
    const head = this.#head(response);
    this.started = true;
    if (head) this.#socket.write(head);
    closeWith(this.#socket, response.body && (await pump(response.body, this.#socket, this.cancellation)));
  }

  refuse(problem: Problem): void {
    closeWith(this.#socket, this.#refusal(problem));
  }

  cut(): void {
    const { socket } = this.#connection;
    setImmediate(() => socket.destroyed || socket.resetAndDestroy());
  }
}
