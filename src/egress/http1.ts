import type { Readable } from "node:stream";
import { Client, type Dispatcher } from "undici";
import type { Cancellation } from "../http/cancellation.ts";
import { Channel } from "../http/channel.ts";
import { type Body, contentLength, header, isBodiless, type Response } from "../http/message.ts";
import { piecesOf } from "../http/pieces.ts";
import { ConnectionLost, errorCode, IDLE_MS, type OriginRequest, originFailed, type Trace } from "./call.ts";
import type { Link, Route } from "./dial.ts";
import { readOnAfterFailedWrite, tolerateContinue } from "./http1-socket.ts";

const CLOSED = new Set(["UND_ERR_SOCKET", "ECONNRESET", "EPIPE"]);

/** One HTTP/1.1 connection, which carries one request at a time. */
export class Http1Connection {
  readonly link: Link;
  readonly #client: Client;
  readonly #expectHead: () => void;
  readonly #onIdle: (connection: Http1Connection) => void;
  #used = false;

  constructor(link: Link, route: Route, onIdle: (connection: Http1Connection) => void) {
    const { socket } = link;
    const { responseHead } = route.network.limits;
    this.link = link;
    this.#onIdle = onIdle;
    this.#expectHead = tolerateContinue(socket, responseHead);
    readOnAfterFailedWrite(socket);
    this.#client = new Client(route.origin.text, {
      // undici is given the socket that was checked, and no way to make another.
      connect: (_options, done) =>
        queueMicrotask(() => (socket.destroyed ? done(new ConnectionLost(true), null) : done(null, socket))),
      allowH2: false,
      maxHeaderSize: responseHead,
      keepAliveTimeout: IDLE_MS,
      keepAliveMaxTimeout: IDLE_MS,
      keepAliveTimeoutThreshold: 1000,
      // The exchange keeps time, the same way for every protocol.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
  }

  async send(request: OriginRequest, trace: Trace, cancellation: Cancellation): Promise<Response> {
    const { method, path, length } = request;
    const { socket } = this.link;
    const reused = this.#used;
    let complete = false;
    let channel: Channel | undefined;
    this.#used = true;
    trace.protocol = "http/1.1";
    cancellation.onCancel((reason) => {
      channel?.fail(reason);
      if (!complete) socket.destroy();
    });
    const body = request.body && (await upload(request.body, length));
    const headers = length === undefined ? request.headers : [...request.headers, "content-length", String(length)];
    cancellation.throwIfCancelled();

    return new Promise((resolve, reject) => {
      let answered = false;
      let remaining: number | undefined;
      let endsAtClose = false;
      const handler: Dispatcher.DispatchHandler = {
        onConnect: () => {
          trace.sent = true;
          this.#expectHead();
        },
        onResponseStarted: () => {
          answered = true;
        },
        onHeaders: (status, rawHeaders, resume, statusText) => {
          if (status < 200) return true;
          const headers = latin1(rawHeaders);
          remaining = contentLength(headers);
          endsAtClose = remaining === undefined && header(headers, "transfer-encoding") === undefined;
          channel = isBodiless(method, status) ? undefined : new Channel(resume);
          resolve({ status, statusText, headers, body: channel });
          return true;
        },
        onData: (piece) => {
          if (remaining !== undefined) remaining -= piece.length;
          // Paused on the last byte, undici would take the origin's close for a break.
          return channel?.push(piece) !== false || remaining === 0;
        },
        onComplete: (trailers) => {
          // undici takes a reset for the end of a body that has no length.
          if (endsAtClose && socket.errored) return channel?.fail(originFailed(socket.errored));
          complete = true;
          channel?.end(trailers?.length ? latin1(trailers as unknown as Buffer[]) : undefined);
          this.#onIdle(this);
        },
        onError: (error) => {
          socket.destroy();
          const lost = reused && !answered && CLOSED.has(errorCode(error));
          const failure = cancellation.reason ?? (lost ? new ConnectionLost(!trace.sent) : originFailed(error));
          channel?.fail(failure);
          reject(failure);
        },
      };
      this.#client.dispatch({ method, path, headers: headers as string[], body: body as Readable }, handler);
    });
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
