import { createRequire } from "node:module";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import type { Dispatcher, Client as UndiciClient } from "undici";
import type { Cancellation } from "../http/cancellation.ts";
import { Channel } from "../http/channel.ts";
import { type Body, contentLength, header, isBodiless, type Response } from "../http/message.ts";
import { piecesOf } from "../http/pieces.ts";
import { ConnectionLost, errorCode, IDLE_MS, type OriginRequest, originFailed, type Trace } from "./call.ts";
import type { Link, Route } from "./dial.ts";
import { Http1Transport } from "./http1-transport.ts";

// The package's index also loads fetch, its caches and its mocks, and through them Node's own copy of undici.
const Client: typeof UndiciClient = createRequire(import.meta.url)("undici/lib/dispatcher/client.js");

const CLOSED = new Set(["UND_ERR_SOCKET", "ECONNRESET", "EPIPE"]);

/** One HTTP/1.1 connection, which carries one request at a time. */
export class Http1Connection {
  readonly link: Link;
  readonly #client: UndiciClient;
  readonly transport: Http1Transport;
  readonly onIdle: (connection: Http1Connection) => void;
  #used = false;

  constructor(link: Link, route: Route, onIdle: (connection: Http1Connection) => void) {
    const { socket } = link;
    const { responseHead } = route.network.limits;
    this.link = link;
    this.onIdle = onIdle;
    const transport = new Http1Transport(socket, responseHead);
    this.transport = transport;
    this.#client = new Client(route.origin.text, {
      // undici is given the socket that was checked, and no way to make another.
      connect: (_options, done) =>
        queueMicrotask(() => {
          if (socket.destroyed) return done(new ConnectionLost(true), null);
          done(null, transport as unknown as Socket);
          transport.start();
        }),
      allowH2: false,
      // Only one request is ever given to it at a time. With 1, it would wake the event loop after each answer.
      pipelining: 2,
      maxHeaderSize: responseHead,
      keepAliveTimeout: IDLE_MS,
      keepAliveMaxTimeout: IDLE_MS,
      keepAliveTimeoutThreshold: 1000,
      // The exchange keeps time, the same way for every protocol.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
  }

  send(request: OriginRequest, trace: Trace, cancellation: Cancellation): Promise<Response> {
    const { method, path, length } = request;
    const call = new Http1Call(this, request, this.#used, trace, cancellation);
    const headers = length === undefined ? request.headers : [...request.headers, "content-length", String(length)];
    const dispatch = (body?: Buffer | AsyncIterable<Buffer>): Promise<Response> => {
      cancellation.throwIfCancelled();
      this.#client.dispatch(
        { method, path, headers: headers as string[], body: body as Readable, blocking: false },
        call,
      );
      return call.response;
    };
    this.#used = true;
    trace.protocol = "http/1.1";
    cancellation.onCancel((reason) => call.cancel(reason));
    return request.body ? upload(request.body, length).then(dispatch) : dispatch();
  }
}

/** Hears undici's account of one request. */
class Http1Call implements Dispatcher.DispatchHandler {
  readonly response: Promise<Response>;
  readonly #connection: Http1Connection;
  readonly #request: OriginRequest;
  readonly #trace: Trace;
  readonly #cancellation: Cancellation;
  #resolve!: (response: Response) => void;
  #reject!: (error: Error) => void;
  /** On a reused connection, until the first byte of an answer. */
  #mayBeStale: boolean;
  #channel: Channel | undefined;
  #remaining: number | undefined;
  #endsAtClose = false;
  #complete = false;

  constructor(
    connection: Http1Connection,
    request: OriginRequest,
    reused: boolean,
    trace: Trace,
    cancellation: Cancellation,
  ) {
    this.#connection = connection;
    this.#request = request;
    this.#mayBeStale = reused;
    this.#trace = trace;
    this.#cancellation = cancellation;
    this.response = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  cancel(reason: Error): void {
    this.#channel?.fail(reason);
    if (!this.#complete) this.#connection.link.socket.destroy();
  }

  onConnect(): void {
    this.#trace.sent = true;
    this.#connection.transport.expectHead(this.#request.alone);
  }

  onResponseStarted(): void {
    this.#mayBeStale = false;
  }

  onHeaders(status: number, rawHeaders: Buffer[], resume: () => void, statusText: string): boolean {
    if (status < 200) return true;
    const headers = latin1(rawHeaders);
    this.#remaining = contentLength(headers);
    this.#endsAtClose = this.#remaining === undefined && !header(headers, "transfer-encoding");
    this.#channel = isBodiless(this.#request.method, status) ? undefined : new Channel(resume);
    if (this.#channel) this.#channel.feeder = this.#connection.transport;
    this.#resolve({ status, statusText, headers, body: this.#channel });
    return true;
  }

  onData(piece: Buffer): boolean {
    if (this.#remaining !== undefined) this.#remaining -= piece.length;
    // Paused on the last byte, undici would take the origin's close for a break.
    return this.#channel?.push(piece) !== false || this.#remaining === 0;
  }

  onComplete(trailers: readonly unknown[] | null): void {
    const { errored } = this.#connection.link.socket;
    // undici takes a reset for the end of a body that has no length.
    if (this.#endsAtClose && errored) this.#channel?.fail(originFailed(errored));
    else {
      this.#complete = true;
      this.#channel?.end(trailers?.length ? latin1(trailers as Buffer[]) : undefined);
      this.#connection.onIdle(this.#connection);
    }
  }

  onError(error: Error): void {
    this.#connection.link.socket.destroy();
    const lost = this.#mayBeStale && CLOSED.has(errorCode(error));
    const failure = this.#cancellation.reason ?? (lost ? new ConnectionLost(!this.#trace.sent) : originFailed(error));
    this.#channel?.fail(failure);
    this.#reject(failure);
  }
}

/** A body that has come whole goes out in one write with the head. */
async function upload(body: Body, length: number | undefined): Promise<Buffer | AsyncIterable<Buffer> | undefined> {
  if (length === undefined) return piecesOf(body);
  const first = await body.read();
  if (!first || first.length === length) return first;
  return (async function* (): AsyncGenerator<Buffer> {
    yield first;
    yield* piecesOf(body);
  })();
}

/** Names and values are as a rule views of one read, which is decoded once rather than once for each. */
function latin1(raw: readonly Buffer[]): string[] {
  const [first, last] = [raw[0], raw[raw.length - 1]];
  if (!first || !last) return [];
  const { buffer, byteOffset: start } = first;
  const end = last.byteOffset + last.length;
  const text = last.buffer === buffer && end > start ? Buffer.from(buffer, start, end - start).toString("latin1") : "";
  return raw.map((bytes) => {
    const at = bytes.byteOffset - start;
    const inText = bytes.buffer === buffer && at >= 0 && at + bytes.length <= text.length;
    return inText ? text.slice(at, at + bytes.length) : bytes.toString("latin1");
  });
}
