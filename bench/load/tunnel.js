import { once } from "node:events";
import net from "node:net";
import tls from "node:tls";
import { HOST, trusting } from "../lab.js";

/** What an agent would send, and the proxy must replace. */
export const PLACEHOLDER = "Bearer placeholder";

/** A proxy that hangs fails its workload, and the run goes on. */
const PATIENCE_MS = 30_000;

export const authorityOf = (route, host = HOST) => `${host}:${route.origin.port}`;

/** Straight to the origin. */
export function directRoute(lab, origin) {
  return { name: "direct", origin, trust: trusting(lab.originCa) };
}

/** A verified TLS connection through the route's proxy. No session is offered, so each handshake is a full one. */
export async function openTunnel(route, { host = HOST, protocol = "http/1.1" } = {}) {
  const socket = net.connect({ host: "127.0.0.1", port: route.port ?? route.origin.port, noDelay: true });
  if (route.port) await sendConnect(socket, authorityOf(route, host), route.login);
  const secure = tls.connect({ socket, servername: host, secureContext: route.trust, ALPNProtocols: [protocol] });
  secure.setTimeout(PATIENCE_MS, () => secure.destroy(new Error("the tunnel fell silent")));
  await once(secure, "secureConnect");
  // A request in flight reports its own failure, and an idle tunnel's shows at its next request.
  return secure.on("error", () => {});
}

async function sendConnect(socket, authority, login) {
  const headers = `Host: ${authority}\r\n${login ? `Proxy-Authorization: ${login}\r\n` : ""}`;
  socket.write(`CONNECT ${authority} HTTP/1.1\r\n${headers}\r\n`);
  const answer = await new Promise((resolve, reject) => {
    socket.setTimeout(PATIENCE_MS, () => socket.destroy(new Error("CONNECT was not answered")));
    socket.once("data", resolve).on("error", reject);
    socket.once("close", () => reject(new Error("the proxy closed the connection instead of answering CONNECT")));
  });
  socket.setTimeout(0);
  if (answer.toString("latin1", 9, 12) === "200") return;
  socket.destroy();
  throw new Error(`CONNECT was answered with ${answer}`);
}

/** `count` of whatever `open(index)` gives. */
export function several(count, open) {
  return Promise.all(Array.from({ length: count }, (_, index) => open(index)));
}
