import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import net from "node:net";
import tls from "node:tls";
import { cleanUp } from "./scratch.ts";

/** Splits a URL without normalising its path. */
function split(url) {
  const [, scheme, authority, path] = /^(\w+):\/\/([^/?]*)(.*)$/s.exec(url);
  const { hostname, port } = new URL(`${scheme}://${authority}`);
  const target = `${hostname}:${port || (scheme === "https" ? 443 : 80)}`;
  return { scheme, authority, target, host: hostname.replace(/^\[|\]$/g, ""), path: path || "/" };
}

export function answerOf(status, headers, body, more = {}) {
  const text = body.toString();
  const refused = /^application\/problem\+json/.test(headers["content-type"]) && text;
  const json = () => JSON.parse(text);
  return { status, headers, body, text, json, code: refused ? json().code : undefined, ...more };
}

/** The one in node:stream/consumers goes through a Blob, and takes longer than the proxy does. */
const buffer = async (stream) => Buffer.concat(await stream.toArray());

/** Reads a response from `open` to its end. */
export async function readAnswer(res) {
  const body = await buffer(res);
  return answerOf(res.statusCode, res.headers, body, { rawHeaders: res.rawHeaders, trailers: res.trailers });
}

/** Writes `bytes`, and gives what comes back as text once it matches `end`, or the socket closes. */
export function talk(socket, bytes, end = undefined) {
  return new Promise((resolve) => {
    let heard = "";
    const finish = () => {
      socket.off("data", hear).off("close", finish).pause();
      resolve(heard);
    };
    const hear = (chunk) => {
      heard += chunk.toString("latin1");
      if (end?.test(heard)) finish();
    };
    socket.on("data", hear).on("close", finish).resume().write(bytes, "latin1");
  });
}

/** One request on a session from `client.http2`. Headers hold `:path` and `:method`. */
export async function requestHttp2(session, headers = {}, body = undefined) {
  const stream = session.request(headers, { endStream: body === undefined });
  let trailers = {};
  stream.on("trailers", (received) => {
    trailers = received;
  });
  if (body !== undefined) stream.end(body);
  const [head] = await once(stream, "response");
  const bytes = await buffer(stream);
  return answerOf(head[":status"], head, bytes, { trailers });
}

/** A client of the proxy at `proxy.port`. With no `token` it does not log in. */
export function createClient(proxy, { agent, token }) {
  const authorization = token && `Basic ${btoa(`${agent}:${token}`)}`;
  const login = authorization ? { "proxy-authorization": authorization } : {};
  const sockets = new Set();
  const pools = new Map();

  /** A bare connection to the proxy. */
  async function socket() {
    const connection = net.connect(proxy.port, "127.0.0.1").on("error", () => {});
    sockets.add(connection.on("close", () => sockets.delete(connection)));
    await once(connection, "connect");
    return connection;
  }

  /** A tunnel to the URL's origin, with TLS if it is `https`. `tls: false` leaves it bare; else options for TLS. */
  async function tunnel(url, options = {}) {
    const { scheme, target, host } = split(url);
    const connection = await socket();
    const loginLine = authorization ? `Proxy-Authorization: ${authorization}\r\n` : "";
    const head = await talk(
      connection,
      `CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n${loginLine}\r\n`,
      /\r\n\r\n/,
    );
    if (!head.startsWith("HTTP/1.1 200")) throw new Error(`CONNECT failed: ${head}`);
    if (scheme === "http" || options.tls === false) return connection;
    const servername = net.isIP(host) ? undefined : host;
    const secure = tls.connect({ socket: connection, host, servername, ca: proxy.ca, ...options });
    await once(secure, "secureConnect");
    return secure.on("error", () => {});
  }

  function poolFor(origin, connect) {
    if (!pools.has(origin)) {
      const pool = new http.Agent({ keepAlive: true });
      pool.createConnection = (_options, done) => void connect().then((made) => done(null, made.resume()), done);
      pools.set(origin, pool);
    }
    return pools.get(origin);
  }

  /**
   * Starts a request and gives Node's `ClientRequest`. `via` is "tunnel" (kept; the default for https) or "absolute"
   * (the default for http). A header whose value is a list is repeated.
   */
  function start(url, { method = "GET", headers = {}, via = url.startsWith("https") ? "tunnel" : "absolute" } = {}) {
    const { scheme, authority, path } = split(url);
    const tunnelled = via === "tunnel";
    return http.request({
      method,
      path: tunnelled ? path : url,
      headers: { host: authority, ...(tunnelled ? {} : login), ...headers },
      agent: tunnelled ? poolFor(`${scheme}://${authority}`, () => tunnel(url)) : poolFor("", socket),
      maxHeaderSize: 1 << 20,
    });
  }

  /** Gives the response as soon as its head has come. `body` is text, bytes or a stream. */
  function open(url, { body = undefined, ...options } = {}) {
    return new Promise((resolve, reject) => {
      const req = start(url, options).on("response", resolve).on("error", reject);
      if (body?.pipe) body.pipe(req);
      else req.end(body);
    });
  }

  function close() {
    for (const connection of sockets) connection.destroy();
    pools.clear();
  }

  cleanUp(close);
  return {
    /** The value of `Proxy-Authorization`. */
    authorization,
    socket,
    tunnel,
    start,
    open,
    close,
    request: async (url, options = {}) => readAnswer(await open(url, options)),
    /** An HTTP/2 session in a tunnel of its own. */
    async http2(url, options = {}) {
      const secure = await tunnel(url, { ALPNProtocols: ["h2"] });
      return http2.connect(new URL(url).origin, { createConnection: () => secure, ...options }).on("error", () => {});
    },
  };
}
