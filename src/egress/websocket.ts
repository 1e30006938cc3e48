import type { ClientRequest, IncomingMessage } from "node:http";
import { Duplex } from "node:stream";
import { createProxyServer } from "http-proxy-3";
import { http } from "../http/builtin.ts";
import type { Cancellation } from "../http/cancellation.ts";
import { bodyFrom } from "../http/channel.ts";
import { isBodiless, type Response } from "../http/message.ts";
import { type OriginRequest, originFailed, type Trace } from "./call.ts";
import type { Link, Route } from "./dial.ts";
import { relayBothWays } from "./switched.ts";

/** Makes a WebSocket handshake on `link`. Any answer but a 101 comes back as an ordinary response. */
export function upgrade(
  link: Link,
  route: Route,
  request: OriginRequest,
  trace: Trace,
  cancellation: Cancellation,
): Promise<Response> {
  return new Promise((resolve, reject) => {
    const fail = (error: unknown): void => reject(cancellation.reason ?? originFailed(error));
    const handshake = startHandshake(link, route, request, fail);
    trace.sent = true;
    // http-proxy-3 would write either answer straight to the agent, past the jar, the masking and the log.
    handshake.removeAllListeners("upgrade").removeAllListeners("response");
    handshake.on("upgrade", (answer, socket, early) => {
      if (answer.headers.upgrade?.toLowerCase() !== "websocket") return fail({ code: "upgrade to another protocol" });
      socket.unshift(early);
      resolve({ ...headOf(answer), body: relayBothWays(socket, request.body, cancellation) });
    });
    handshake.on("response", (answer) => {
      const head = headOf(answer);
      if (head.status === 101) return fail({ code: "incomplete upgrade" });
      const body = bodyFrom(answer.on("error", fail), () => cancellation.reason ?? originFailed(answer.errored ?? {}));
      resolve({ ...head, body: isBodiless(request.method, head.status) ? undefined : body });
    });
  });
}

function startHandshake(
  link: Link,
  route: Route,
  request: OriginRequest,
  fail: (error: unknown) => void,
): ClientRequest {
  let handshake: ClientRequest | undefined;
  // The link is checked and has its TLS already, so the library is told of a plain target and dials nothing.
  const agent = Object.assign(new http.Agent(), { createConnection: () => link.socket });
  const server = createProxyServer({
    target: `http://${route.origin.authority}`,
    agent,
    toProxy: true,
    changeOrigin: true,
  });
  server.on("proxyReqWs", (outgoing) => {
    handshake = Object.assign(outgoing, { path: request.path, maxHeaderSize: route.network.limits.responseHead });
    outgoing.setHeader("host", route.origin.authority);
    for (let i = 0; i < request.headers.length; i += 2) {
      outgoing.appendHeader(request.headers[i] as string, request.headers[i + 1] as string);
    }
  });
  const incoming = { method: request.method, url: "/", headers: { connection: "Upgrade", upgrade: "websocket" } };
  server.ws(incoming as IncomingMessage, privateSocket(), Buffer.alloc(0), fail);
  if (!handshake) throw new Error("http-proxy-3 started no request");
  return handshake;
}

/** Stands where the library expects the agent's socket. */
function privateSocket(): Duplex {
  const nothing = (): void => {};
  const socket = new Duplex({ read: nothing, write: (_piece, _encoding, done) => done() });
  Object.assign(socket, { setTimeout: nothing, setNoDelay: nothing, setKeepAlive: nothing, destroySoon: nothing });
  // The library counts a socket until it closes.
  setImmediate(() => socket.destroy());
  return socket;
}

function headOf({ statusCode = 0, statusMessage = "", rawHeaders }: IncomingMessage): Omit<Response, "body"> {
  return { status: statusCode, statusText: statusMessage, headers: rawHeaders };
}
