import type { IncomingMessage, ServerResponse } from "node:http";
import type { Problem } from "../exchange/problem.ts";
import { AGENT_LEFT, type Reply } from "../exchange/request.ts";
import { Cancellation } from "../http/cancellation.ts";
import { bodyFrom } from "../http/channel.ts";
import {
  type Body,
  contentLength,
  filterHeaders,
  type Headers,
  header,
  pairs,
  type Response,
} from "../http/message.ts";
import { pump } from "../http/pieces.ts";
import type { Refusal } from "../rules/refusal.ts";
import { accept, badRequest } from "./accept.ts";
import type { Connection } from "./connection.ts";

const SMALL_BODY = 4096;
const NOT_IN_A_REASON = /[^\t -~\x80-\xff]/;

/** Serves one HTTP/1 request. A `100 Continue` is sent only when the body is wanted, so a refusal comes before it. */
export function serveHttp1(
  connection: Connection,
  req: IncomingMessage,
  res: ServerResponse,
  expectsContinue: boolean,
): void {
  const { method = "", url = "", rawHeaders: headers } = req;
  const coding = header(headers, "transfer-encoding");
  const hasBody = coding !== undefined || (contentLength(headers) ?? 0) > 0;
  const invite = expectsContinue ? (): void => void (res.headersSent || res.writeContinue()) : undefined;
  const body = hasBody ? bodyFrom(req, () => AGENT_LEFT, invite) : undefined;
  accept(
    connection,
    { wire: "http/1.1", method, url, headers, body, fault: faultOf(req, coding) },
    new Http1Reply(connection, res),
  );
}

function faultOf(req: IncomingMessage, coding: string | undefined): Refusal | undefined {
  if (coding !== undefined && coding.toLowerCase() !== "chunked")
    return badRequest("Transfer-Encoding may only be chunked.");
  return req.httpVersionMajor === 1 ? undefined : badRequest("The request line must end in HTTP/1.1.");
}

class Http1Reply implements Reply {
  readonly cancellation = new Cancellation();
  readonly #connection: Connection;
  readonly #res: ServerResponse;
  #flushed = false;

  constructor(connection: Connection, res: ServerResponse) {
    this.#connection = connection;
    this.#res = res;
  }

  get started(): boolean {
    return this.#res.headersSent;
  }

  send({ status, statusText, headers, body }: Response): Promise<void> | undefined {
    const res = this.#res;
    res.writeHead(status, NOT_IN_A_REASON.test(statusText) ? undefined : statusText || undefined, lengthLast(headers));
    const whole = body?.takeIfWhole?.();
    return body && !whole ? this.#stream(body) : this.#end(whole, body);
  }

  async #stream(body: Body): Promise<void> {
    // What is already here leaves in one write with the head. The head must not wait for more.
    process.nextTick(Http1Reply.#flush, this);
    this.#end(await pump(body, this.#res, this.cancellation), body);
  }

  #end(last: Buffer | undefined, body: Body | undefined): undefined {
    const trailers = body?.trailers;
    if (trailers?.length) this.#res.addTrailers(pairs(trailers));
    this.#flushed = true;
    // As text, a small body joins the head, which spares Node a buffer and TLS a copy.
    if (last && last.length <= SMALL_BODY) this.#res.end(last.toString("latin1"), "latin1");
    else this.#res.end(last);
  }

  static #flush(reply: Http1Reply): void {
    // On Node 20, `flushHeaders` writes the head as UTF-8.
    if (!reply.#flushed) reply.#res.write("", "latin1");
  }

  refuse({ status, headers, bytes }: Problem): void {
    // A tunnel's login cannot be mended from inside it.
    const final = (status === 407 && this.#connection.tunnel) || status === 503;
    this.#res.statusMessage = "";
    this.#res.writeHead(status, final ? [...headers, "Connection", "close"] : [...headers]).end(bytes);
  }

  cut(): void {
    this.#flushed = true;
    const { socket } = this.#connection;
    const res = this.#res;
    // To an HTTP/1.0 client a close is the end of the body, so only a reset shows that it broke off.
    if (!res.chunkedEncoding && res.req.httpVersionMinor === 0 && !socket.destroyed) socket.resetAndDestroy();
    else setImmediate(() => res.destroy());
  }
}

/** Node corrupts the high bytes of a `Content-Disposition` that comes after `Content-Length`. */
function lengthLast(headers: Headers): string[] {
  if (header(headers, "content-disposition") === undefined) return headers as string[];
  const isLength = (name: string): boolean => name === "content-length";
  return [...filterHeaders(headers, (name) => !isLength(name)), ...filterHeaders(headers, isLength)];
}
