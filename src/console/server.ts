import { once } from "node:events";
import { readFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { http } from "../http/builtin.ts";
import { formatEndpoint } from "../rules/endpoint.ts";
import type { Endpoint } from "../rules/types.ts";
import { createLogin } from "./login.ts";

/** The largest rules file. */
const MAX_BODY = 10 * 2 ** 20;
const MAX_TICKET = 256;
const ASSETS = new Map([
  ["GET /", ["index.html", "text/html"]],
  ["GET /app.js", ["app.js", "text/javascript"]],
  ["GET /app.css", ["app.css", "text/css"]],
  ["GET /icon.svg", ["icon.svg", "image/svg+xml"]],
]);
const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
  "cache-control": "no-store",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

export interface Call {
  readonly params: URLSearchParams;
  readonly body: string;
  /** The browser no longer waits for the answer. */
  readonly signal: AbortSignal;
}

/** By method and path. What a route gives is sent as JSON. */
export type Routes = Readonly<Record<string, (call: Call) => unknown>>;

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export interface ConsoleServer {
  readonly endpoint: Endpoint;
  /** Passes a link that logs one browser in to `onLink`. */
  offerLink(): void;
  close(): void;
}

/** Serves the page to anyone on this machine, and `routes` only to a browser that has logged in. */
export async function startServer(
  listen: Endpoint,
  routes: Routes,
  onLink: (link: string) => void,
): Promise<ConsoleServer> {
  const server = http.createServer().listen(listen.port, listen.host);
  await once(server, "listening");
  const endpoint = { host: listen.host, port: (server.address() as AddressInfo).port };
  const home = new URL(`http://${formatEndpoint(endpoint)}`);
  const hosts = [home.host, new URL(`http://localhost:${endpoint.port}`).host];
  // In the fragment, which a browser sends to nobody.
  const login = createLogin((ticket) => onLink(`${home.href}#${ticket}`));

  async function answer(request: IncomingMessage, signal: AbortSignal): Promise<[type: string, body: string | Buffer]> {
    const { host = "", origin, authorization } = request.headers;
    // Another name that resolves to loopback is how a web page would read this one.
    if (!hosts.includes(host.toLowerCase())) throw new ApiError(403, `The console answers only as ${home.host}.`);
    if (origin !== undefined && origin !== `http://${host}`) throw new ApiError(403, "Other sites may not call this.");
    const url = URL.parse(request.url ?? "", home.href);
    const name = `${request.method} ${url?.pathname}`;
    const [file, type] = ASSETS.get(name) ?? [];
    if (type) return [type, await readFile(new URL(`web/${file}`, import.meta.url))];
    if (name === "POST /api/link") return json(login.offer());
    if (name === "POST /api/login") {
      const token = login.redeem(await bodyOf(request, MAX_TICKET));
      if (token) return json({ token });
      throw new ApiError(401, "This link was used before, or has expired.");
    }
    if (!login.admits(authorization)) throw new ApiError(401, "Open the link that postern console printed.");
    const route = routes[name];
    if (!url || !route) throw new ApiError(404, "There is nothing here.");
    return json(await route({ params: url.searchParams, body: await bodyOf(request, MAX_BODY), signal }));
  }

  server.on("request", async (request: IncomingMessage, response: ServerResponse) => {
    const waiting = new AbortController();
    response.on("close", () => waiting.abort());
    const [type, body] = await answer(request, waiting.signal).catch((error: Error) => {
      response.statusCode = error instanceof ApiError ? error.status : 500;
      return json({ error: error.message });
    });
    response.writeHead(response.statusCode, { ...HEADERS, "content-type": `${type}; charset=utf-8` }).end(body);
  });

  return { endpoint, offerLink: login.offer, close: () => server.close().closeAllConnections() };
}

function json(value: unknown): [string, string] {
  return ["application/json", JSON.stringify(value ?? {})];
}

function bodyOf(request: IncomingMessage, limit: number): Promise<string> {
  if (request.headers["transfer-encoding"]) throw new ApiError(411, "A body needs a Content-Length.");
  if (Number(request.headers["content-length"]) > limit) throw new ApiError(413, `The body is over ${limit} bytes.`);
  return text(request);
}
