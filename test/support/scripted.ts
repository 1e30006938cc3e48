import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { beforeEach } from "vitest";
import { startOrigin } from "./origin.ts";
import { cleanUp, until } from "./scratch.ts";

/** An origin for a whole file. Each test finds it with no requests, answering "ok" until it sets `handle`. */
export async function startScriptedOrigin(options = {}) {
  const origin = Object.assign(await startOrigin((...args) => origin.handle(...args), options), {
    handle: undefined,
    /** What it received, each as "GET /path". */
    lines: () => origin.requests.map(({ method, url }) => `${method} ${url}`),
  });
  beforeEach(() => {
    origin.requests.length = 0;
    origin.handle = (_req, res) => res.end("ok");
  });
  return origin;
}

/** A TCP server that counts its connections, and never says a word. */
export async function startMute(address = "127.0.0.1", port = 0) {
  const sockets = [];
  const server = net.createServer((socket) => sockets.push(socket.on("error", () => {}).resume()));
  await once(server.listen(port, address), "listening");
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  cleanUp(close);
  return { port: server.address().port, sockets, close };
}

/** The bytes of an HTTP/1.1 request's head, for `talk`. */
export function head(line, ...headers) {
  return `${[`${line} HTTP/1.1`, ...headers].join("\r\n")}\r\n\r\n`;
}

/** For `talk`: the end of a refusal's body. */
export const REFUSAL_END = /\}\n$/;

/** The audit log's files as they are on disk. */
export function auditText(proxy) {
  const folder = join(proxy.state, "audit");
  const files = readdirSync(folder).filter((name) => name.endsWith(".jsonl"));
  return files.map((name) => readFileSync(join(folder, name), "utf8")).join("");
}

/** The finished exchange that a refusal's `id` names, or whose URL ends with `mark`. */
export function logged(proxy, mark) {
  const isIt = ({ id, url, outcome }) => outcome && (id === mark || url?.endsWith(mark));
  return until(async () => (await proxy.exchanges()).find(isIt));
}
