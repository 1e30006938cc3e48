import { once } from "node:events";
import net from "node:net";
import { Duplex } from "node:stream";
import tls from "node:tls";
import { cleanUp, ORIGIN_CA, talk } from "../support/index.ts";
import { head } from "../support/scripted.ts";

export const FAULTS = {
  resets: (socket) => socket.resetAndDestroy(),
  "half-closes": (socket) => socket.end().resume(),
  stalls: (socket) => socket.pause(),
};

/**
 * A TCP relay to `port` that breaks at one packet of each connection, after `share` of it has passed. `fault` is done
 * to the side where the proxy is: `proxyIs` "server" or "client". `strike` does it now, and `struck` tells when.
 */
export async function startFaultyWire(port, proxyIs, fault, packet, share) {
  const sockets = new Set();
  const strikes = new Set();
  let tell = () => {};
  const struck = new Promise((resolve) => (tell = resolve));
  const server = net.createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const onward = net.connect({ port, host: "127.0.0.1", allowHalfOpen: true, noDelay: true });
    const [toProxy, other] = proxyIs === "server" ? [onward, client] : [client, onward];
    let packets = 0;
    const strike = () => {
      if (!strikes.delete(strike)) return;
      other.destroy();
      if (!toProxy.destroyed) fault(toProxy);
      tell();
    };
    strikes.add(strike);
    for (const [from, to] of [
      [client, onward],
      [onward, client],
    ]) {
      sockets.add(from.on("error", () => {}));
      from.on("end", strike).on("close", strike);
      from.on("data", (bytes) => {
        if (!strikes.has(strike) || packets > packet) return;
        if (packets++ < packet) to.write(bytes);
        else to.write(bytes.subarray(0, bytes.length * share), strike);
      });
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.close();
    strikes.clear();
    for (const socket of sockets) socket.destroy();
  };
  cleanUp(close);
  const strike = () => {
    for (const one of strikes) one();
  };
  return { port: server.address().port, struck, strike, close };
}

/** Reads a response that the origin never ends. Gives whether it passed for a whole one all the same. */
async function seemsWhole(stream, status, onPiece) {
  for await (const _ of stream) onPiece();
  return status === 200;
}

async function overHttp1(client, url, onPiece) {
  const res = await client.open(url, { method: "POST", body: "x".repeat(20_000) });
  return seemsWhole(res, res.statusCode, onPiece);
}

async function overSocket(socket, request, onPiece) {
  await talk(socket, request, /piece/);
  onPiece();
  if (!socket.closed) await once(socket.resume(), "close");
  return false;
}

/** The first record that OpenSSL writes, as text. */
export function clientHello(servername = undefined) {
  return new Promise((resolve) => {
    const write = (bytes) => resolve(bytes.toString("latin1"));
    tls.connect({ servername, socket: new Duplex({ read() {}, write }) });
  });
}

export function webSocketHandshake(url) {
  const upgrade = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"];
  return head("GET /", `Host: ${new URL(url).host}`, ...upgrade, `Sec-WebSocket-Key: ${btoa("sixteen  letters")}`);
}

/** For each protocol: the origin that it needs, and one exchange that calls `onPiece` once the body is under way. */
export const PROTOCOLS = {
  http: { origin: "http", attempt: overHttp1 },
  https: { origin: "https", attempt: overHttp1 },
  h2: {
    origin: "h2",
    async attempt(client, url, onPiece) {
      const stream = (await client.http2(url)).request({ ":method": "POST" }).end("x".repeat(20_000));
      let status = 0;
      stream.on("response", (fields) => (status = fields[":status"]));
      for await (const _ of stream) onPiece();
      return status === 200 && stream.rstCode === 0;
    },
  },
  websocket: {
    origin: "https",
    attempt: async (client, url, onPiece) => overSocket(await client.tunnel(url), webSocketHandshake(url), onPiece),
  },
  unopened: {
    origin: "https",
    rule: { intercept: false },
    attempt: async (client, url, onPiece) =>
      overSocket(await client.tunnel(url, { ca: ORIGIN_CA }), head("GET /", "Host: api.test"), onPiece),
  },
};
