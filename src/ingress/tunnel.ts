import type { IncomingMessage } from "node:http";
import { isIP, type Socket } from "node:net";
import { type SecureContext, TLSSocket } from "node:tls";
import { header, NO_HEADERS } from "../http/message.ts";
import { inTurn } from "../http/turns.ts";
import { relaysUnopened } from "../rules/decide.ts";
import { type Origin, parseOrigin } from "../rules/target.ts";
import { badRequest, identify, refuse } from "./accept.ts";
import type { Connection } from "./connection.ts";
import { readHello, TLS_HANDSHAKE } from "./hello.ts";
import { closeWith, problemBytes } from "./raw.ts";
import { serveUnopened } from "./switched.ts";

/** What the listener does with a socket once it is known what runs on it. */
export interface Servers {
  leafFor(host: string): SecureContext;
  http1(connection: Connection, socket: Socket): void;
  http2(connection: Connection, socket: Socket): void;
}

const ESTABLISHED = Buffer.from("HTTP/1.1 200 Connection established\r\n\r\n");
const HTTP2_PREFACE = "PRI ";
/** In the wire format of RFC 7301, which Node would otherwise make anew for each tunnel. */
const ALPN = Buffer.from("\x02h2\x08http/1.1");

/** Answers a CONNECT. Any agent's is accepted, and nothing is dialled: the requests inside it are what is judged. */
export function openTunnel(connection: Connection, req: IncomingMessage, socket: Socket, servers: Servers): void {
  const { url = "", rawHeaders: headers } = req;
  let agent: string;
  let origins: Record<"http" | "https", Origin>;
  try {
    agent = identify(connection, headers).agent;
    if (connection.tunnel) throw badRequest("A tunnel cannot be opened inside a tunnel.");
    origins = originsOf(url);
  } catch (error) {
    // Without its headers: a refusal in gRPC's form has status 200, which here would say that the tunnel is open.
    const problem = refuse(connection, error, { method: "CONNECT", url, headers: NO_HEADERS });
    // git asks without a login first, and then again on the same socket.
    const again = problem.status === 407 && !connection.tunnel && !connection.dueToClose;
    if (again && socket.readableLength === 0 && !socket.writableNeedDrain) {
      socket.write(problemBytes(problem, false));
      servers.http1(connection, socket);
    } else closeWith(socket, problemBytes(problem, true));
    return;
  }

  const authorization = header(headers, "proxy-authorization");
  const enter = (origin: Origin, names: readonly string[] = []): void => {
    connection.tunnel = { origin, authorization, wrongName: names.some((name) => !isNameOf(origin, name)) };
  };
  enter(origins.https);
  connection.setDeadline(() => abandon(connection, "The TLS handshake did not finish within limits.handshakeTimeout."));
  socket.write(ESTABLISHED);

  const unopened = relaysUnopened(connection.gateway.setup.snapshot, agent, origins.https);
  const enough = (bytes: Buffer): boolean =>
    bytes[0] === TLS_HANDSHAKE ? !unopened || readHello(bytes) !== "incomplete" : bytes.length >= HTTP2_PREFACE.length;
  peek(socket, agent, enough, (bytes) => {
    if (bytes[0] === TLS_HANDSHAKE && !unopened) return intercept(connection, origins.https, enter, servers);
    connection.clearDeadline();
    if (bytes[0] === TLS_HANDSHAKE) {
      const hello = readHello(bytes);
      const names = hello === "incomplete" ? undefined : hello.names;
      enter(origins.https, names);
      // With no name, the origin's server would choose the site.
      const named = names && (names.length > 0 || isIP(origins.https.host));
      return serveUnopened(
        connection,
        named ? undefined : badRequest("The tunnel must start with a TLS hello that names its host."),
      );
    }
    enter(origins.http);
    const isHttp2 = bytes.toString("latin1", 0, HTTP2_PREFACE.length) === HTTP2_PREFACE;
    servers[isHttp2 ? "http2" : "http1"](connection, socket);
  });
}

function originsOf(authority: string): Record<"http" | "https", Origin> {
  const [http, https] = [parseOrigin("http", authority), parseOrigin("https", authority)];
  if (!http || !https || !/:\d+$/.test(authority))
    throw badRequest("CONNECT takes a host and a port, such as example.com:443.");
  return { http, https };
}

function isNameOf(origin: Origin, name: string): boolean {
  return name === origin.host || (!name.includes(":") && parseOrigin("https", name)?.host === origin.host);
}

/** Shows `then` the first bytes in the agent's turn, and leaves them on the socket. */
function peek(socket: Socket, agent: string, enough: (bytes: Buffer) => boolean, then: (bytes: Buffer) => void): void {
  let seen: Buffer | undefined;
  let waiting = false;
  const leave = (): void => void socket.destroy();
  const look = (piece: Buffer): void => {
    // While it waits it is read once more, to learn whether the agent has left.
    if (waiting) return void socket.pause().unshift(piece);
    seen = seen ? Buffer.concat([seen, piece]) : piece;
    if (enough(seen)) {
      waiting = true;
      inTurn(agent, show);
    }
  };
  const show = (): void => {
    if (!seen || socket.destroyed) return;
    socket.pause().off("data", look).off("end", leave).unshift(seen);
    then(seen);
  };
  socket.on("data", look).on("end", leave).resume();
}

function intercept(
  connection: Connection,
  origin: Origin,
  enter: (origin: Origin, names: string[]) => void,
  servers: Servers,
): void {
  const secureContext = servers.leafFor(origin.host);
  const tls = new TLSSocket(connection.socket, { isServer: true, secureContext, ALPNProtocols: ALPN });
  let shaking = true;
  const failed = (cause: string): void => {
    if (shaking) abandon(connection, `The TLS handshake failed (${cause}). The client may not trust Postern's CA.`);
    else if (!cause.startsWith("ERR_SSL")) connection.socket.destroy();
    else if (!connection.socket.destroyed) abandon(connection, `The tunnel's TLS broke (${cause}).`);
    shaking = false;
  };
  // Without a `tls.Server`, which cannot take a leaf for each tunnel, only this event tells of a bad record. Node would
  // keep the connection, and all that came after the record, for ever.
  tls.on("error", () => {}).on("_tlsError", ({ code = "" }: NodeJS.ErrnoException) => failed(code));
  tls.on("end", () => {
    if (shaking) failed("closed by the client");
    // With nothing more to send, a farewell in TLS would only be answered by a reset.
    if (!connection.owesAnswers && tls.writableLength === 0) tls.destroy();
  });
  tls.on("secure", () => {
    if (!shaking) return;
    shaking = false;
    connection.clearDeadline();
    if (tls.servername) enter(origin, [tls.servername]);
    servers[tls.alpnProtocol === "h2" ? "http2" : "http1"](connection, tls);
  });
}

function abandon(connection: Connection, why: string): void {
  refuse(connection, badRequest(why));
  connection.socket.destroy();
}
