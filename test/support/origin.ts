import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import { isIP, isIPv6 } from "node:net";
import { createAuthority, generateKeys, leafIssuer } from "../../src/ca/certificates.ts";
import { privatePem } from "../../src/state/keys.ts";
import { cleanUp } from "./scratch.ts";

const authority = createAuthority();

/** The origins' CA, in PEM. It is not Postern's. */
export const ORIGIN_CA = authority.certificate.toString();

/** What `startProxy` puts in `dns.hosts`. */
export const originHosts = {};

/** `{ key, cert }` for a server of one's own; `startProxy` trusts it unless it is `untrusted`. */
export function certificateFor(host, { untrusted = false } = {}) {
  const { publicKey, privateKey } = generateKeys();
  return { key: privatePem(privateKey), cert: leafIssuer(untrusted ? createAuthority() : authority, publicKey)(host) };
}

/**
 * An origin that records each request. `handler(req, res, seen)` runs once the body has come; with `streaming` it runs
 * at once, reads the body itself, and none is recorded. "h2" also speaks HTTP/1.1. `named: false` leaves the host to
 * the DNS server, and `options` go to Node's server (`certificateFor("other.test")`, say).
 */
export async function startOrigin(
  handler = (_req, res) => res.end("ok"),
  { host = "api.test", protocol = "https", address = "127.0.0.1", streaming = false, named = true, options = {} } = {},
) {
  const settings = { maxHeaderSize: 1 << 20, allowHTTP1: true, ...certificateFor(host), ...options };
  const create = { http: http.createServer, https: https.createServer, h2: http2.createSecureServer }[protocol];
  const server = create(settings);
  const sockets = new Set();
  const connectionByPort = new Map();

  function record(req) {
    const { method, url, headers, rawHeaders, httpVersion, socket } = req;
    const connection = connectionByPort.get(socket.remotePort);
    const seen = { method, url, headers, rawHeaders, httpVersion, connection, body: "", bytes: Buffer.alloc(0) };
    origin.requests.push(seen);
    return seen;
  }

  server.on("connection", (socket) => {
    connectionByPort.set(socket.remotePort, ++origin.connections);
    sockets.add(socket.on("close", () => sockets.delete(socket)));
  });
  server.on("request", (req, res) => {
    const seen = record(req);
    if (streaming) return handler(req, res, seen);
    const chunks = [];
    req.on("data", (chunk) => chunks.push(chunk));
    req.on("end", () => {
      const bytes = Buffer.concat(chunks);
      handler(req, res, Object.assign(seen, { bytes, body: bytes.toString(), trailers: req.trailers }));
    });
  });
  await once(server.listen(0, address), "listening");

  const { port } = server.address();
  const authority = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const origin = {
    server,
    host,
    port,
    authority,
    url: `${protocol === "http" ? "http" : "https"}://${authority}`,
    /** `{ method, url, headers, rawHeaders, httpVersion, connection, body, bytes, trailers }` */
    requests: [],
    /** How many were ever made; `sockets` holds those still open. */
    connections: 0,
    sockets,
    /** A rule that admits this origin. */
    rule: (more = {}) => ({ origin: origin.url, addresses: [address], ...more }),
    /** Hands upgrades to `listener(req, socket, head)`, recording them too. */
    onUpgrade: (listener) => server.on("upgrade", record).on("upgrade", listener),
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  if (named && !isIP(host)) originHosts[host] = address;
  cleanUp(() => {
    delete originHosts[host];
    origin.close();
  });
  return origin;
}
