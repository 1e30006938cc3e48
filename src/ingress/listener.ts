import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { SecureContext } from "node:tls";
import type { Gateway } from "../exchange/gateway.ts";
import { noteArrival } from "../http/arrivals.ts";
import { http } from "../http/builtin.ts";
import { filterHeaders } from "../http/message.ts";
import { Roster } from "../http/roster.ts";
import { Refused } from "../rules/refusal.ts";
import type { Endpoint } from "../rules/types.ts";
import { badRequest, refuse } from "./accept.ts";
import { Census, Connection } from "./connection.ts";
import { serveHttp1 } from "./http1.ts";
import { headTooLarge, serveHttp2 } from "./http2.ts";
import { holdPipelined } from "./pipelining.ts";
import { closeWith, headBytes, problemBytes } from "./raw.ts";
import { isWebSocketHandshake, serveWebSocket } from "./switched.ts";
import { openTunnel, type Servers } from "./tunnel.ts";

const SWEEP_MS = 250;

export interface Listener {
  readonly endpoint: Endpoint;
  /** Takes no new connections, and asks clients to close the ones that they have. */
  drain(): void;
  /** Resolves once every connection has sent what it holds, or `patience` milliseconds have passed. */
  close(patience: number): Promise<void>;
}

/** Listens for agents. One HTTP/1 server reads both the proxy's own port and the inside of tunnels. */
export async function listen(
  gateway: Gateway,
  leafFor: (host: string) => SecureContext,
  at: Endpoint,
): Promise<Listener> {
  const server = http.createServer({
    noDelay: true,
    // Bodies and idle tunnels may take any time; a missing Host gets Postern's own handling.
    requestTimeout: 0,
    keepAliveTimeout: 0,
    requireHostHeader: false,
    insecureHTTPParser: false,
    optimizeEmptyRequests: true,
    connectionsCheckingInterval: 1000,
  });
  // Node would otherwise drop the headers past the 2,000th without a word.
  server.maxHeadersCount = 0;
  const census = new Census();
  const connections = new WeakMap<Duplex, Connection>();
  const connectionOf = (socket: Duplex): Connection => connections.get(socket) as Connection;
  const open = new Roster<Connection>();
  let draining = false;

  const servers: Servers = {
    leafFor,
    http1(connection, socket): void {
      connections.set(socket, connection);
      connection.innermost = socket;
      server.emit("connection", socket);
      socket.resume();
    },
    http2(connection, socket): void {
      if (!connection.socket.closed) connection.session = serveHttp2(connection, socket);
      if (draining) connection.session?.close();
    },
  };

  server.prependListener("connection", (socket: Socket) => {
    const { requestHead, handshakeTimeout } = gateway.setup.snapshot.limits;
    Object.assign(server, { maxHeaderSize: requestHead, headersTimeout: handshakeTimeout });
    if (connections.has(socket)) return;
    noteArrival();
    const connection = new Connection(
      gateway,
      census,
      socket,
      socket.remoteAddress?.replace(/^::ffff:(?=\d+\.)/, "") ?? "::",
    );
    connections.set(socket, connection);
    const place = open.add(connection);
    socket.on("close", () => open.remove(place));
    const displaced = connection.admit(() => dismiss(socket, tooSlow()));
    if (displaced) dismiss(displaced.socket, tooManyStrangers());
  });

  /** Refuses something that is not a whole request, and closes. */
  function dismiss(socket: Socket, refusal: Refused): void {
    const connection = connectionOf(socket);
    if (!socket.writable) return void socket.destroy();
    const problem = refuse(connection, refusal);
    // Written into the middle of a response, it would pass for part of it.
    if (connection.owesAnswers) socket.destroy();
    else closeWith(socket, problemBytes(problem, true));
  }

  const serve =
    (expectsContinue: boolean) =>
    (req: IncomingMessage, res: ServerResponse): void => {
      const connection = connectionOf(req.socket);
      if (!res.socket) holdPipelined(connection, req.socket, res);
      if (!req.socket.writable) return;
      if (draining || connection.dueToClose) res.shouldKeepAlive = false;
      serveHttp1(connection, req, res, expectsContinue);
    };
  server.on("request", serve(false)).on("checkExpectation", serve(false)).on("checkContinue", serve(true));

  /** Node hands the socket over even while an earlier, pipelined request is still being answered on it. */
  const takeOver =
    (handle: (connection: Connection, req: IncomingMessage, socket: Socket) => void) =>
    (req: IncomingMessage, stream: Duplex, early: Buffer): void => {
      const socket = req.socket;
      const connection = connectionOf(socket);
      if (stream !== socket || !socket.writable) return void socket.destroy();
      if (early.length > 0) socket.unshift(early);
      if (connection.owesAnswers) dismiss(socket, badRequest("CONNECT and Upgrade cannot be pipelined."));
      else handle(connection, req, socket);
    };
  server.on(
    "connect",
    takeOver((connection, req, socket) => openTunnel(connection, req, socket, servers)),
  );
  server.on(
    "upgrade",
    takeOver((connection, req, socket) => {
      if (isWebSocketHandshake(req)) return serveWebSocket(connection, req, socket);
      // Any other protocol would be a way round the rules. An offer may be ignored (RFC 9110, 7.8), so the request
      // is read again without it.
      const headers = filterHeaders(req.rawHeaders, (name) => name !== "upgrade");
      socket.unshift(headBytes(`${req.method} ${req.url} HTTP/${req.httpVersion}`, headers));
      servers.http1(connection, socket);
    }),
  );

  server.on("clientError", ({ code = "" }: NodeJS.ErrnoException, socket: Socket) => {
    if (socket.writableEnded) return;
    if (code === "HPE_HEADER_OVERFLOW") dismiss(socket, headTooLarge());
    else if (code === "ERR_HTTP_REQUEST_TIMEOUT") dismiss(socket, tooSlow());
    else if (code === "HPE_INVALID_URL")
      dismiss(socket, badRequest("The URL has a byte that must be percent-encoded."));
    else if (code.startsWith("HPE_") && code !== "HPE_INVALID_EOF_STATE")
      dismiss(socket, badRequest(`The request is not valid HTTP/1.1 (${code}).`));
    else socket.destroy();
  });

  await once(server.listen({ ...at, backlog: 4096 }), "listening");
  server.on("error", gateway.onFault);
  const sweeper = setInterval(() => {
    for (const connection of open) connection.keepTime();
  }, SWEEP_MS).unref();
  const { address, port } = server.address() as AddressInfo;
  return {
    endpoint: { host: address, port },
    drain(): void {
      draining = true;
      server.close();
      for (const { session } of open) session?.close();
    },
    async close(patience): Promise<void> {
      const timer = setTimeout(() => {
        for (const { socket } of open) socket.destroy();
      }, patience);
      const closed = [...open].map(({ socket }) => new Promise((done) => socket.once("close", done)));
      for (const { innermost, session } of open) if (!session) innermost.destroySoon();
      await Promise.all(closed);
      clearTimeout(timer);
      clearInterval(sweeper);
    },
  };
}

function tooManyStrangers(): Refused {
  return new Refused("overloaded", "Too many connections from this address have not logged in yet.");
}

function tooSlow(): Refused {
  return badRequest("No whole request with a login came within limits.handshakeTimeout.");
}
