import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants, sensitiveHeaders } from "node:http2";
import type { Cancellation } from "../http/cancellation.ts";
import {
  forgetWhenClosed,
  SESSION_WINDOW,
  STREAM_WINDOW,
  streamBody,
  submitHeaders,
  withoutPseudoHeaders,
} from "../http/h2.ts";
import { transportOver } from "../http/h2-transport.ts";
import { type Body, type Headers, isBodiless, type Response } from "../http/message.ts";
import { pump, type Sink } from "../http/pieces.ts";
import { Refused } from "../rules/refusal.ts";
import { ConnectionLost, IDLE_MS, type OriginRequest, originFailed, type Trace } from "./call.ts";
import type { Link, Route } from "./dial.ts";

const MOST_STREAMS = 256;
/** A client's stream ids end at 2^31. */
const MOST_REQUESTS = 2 ** 29;

/** One HTTP/2 session, which carries the requests of one pool side by side. */
export class Http2Connection {
  readonly link: Link;
  /** Settles once the origin has said how many streams it takes. */
  readonly ready: Promise<void>;
  readonly #session: ClientHttp2Session;
  readonly #route: Route;
  readonly #idleTimer: NodeJS.Timeout;
  #streamLimit = 1;
  #open = 0;
  /** The request that dialled is sent without asking for room, in the same turn as those that waited for it. */
  #reserved = 1;
  #requests = 0;
  /** From a GOAWAY: the origin has not acted on any later stream. */
  #lastProcessed = Number.POSITIVE_INFINITY;

  constructor(link: Link, route: Route) {
    const { responseHead, connectTimeout } = route.network.limits;
    const session = connect(route.origin.text, {
      createConnection: () => transportOver(link.socket),
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW, maxHeaderListSize: responseHead },
      maxHeaderListPairs: 4096,
      maxSendHeaderBlockLength: 1024 * 1024,
      // In megabytes. It counts data that waits to be sent, which backpressure bounds for each stream.
      maxSessionMemory: MOST_STREAMS,
    });
    this.link = link;
    this.#session = session;
    this.#route = route;
    this.#idleTimer = setTimeout(() => this.#open === 0 && session.destroy(), IDLE_MS).unref();
    session.on("goaway", (_code, lastStreamId) => {
      this.#lastProcessed = lastStreamId;
    });
    this.ready = new Promise((resolve, reject) => {
      const timeout = new Refused("upstream_timeout", "The origin did not start HTTP/2 in time.");
      const timer = setTimeout(() => session.destroy(timeout), connectTimeout);
      session.once("connect", () => session.destroyed || session.setLocalWindowSize(SESSION_WINDOW));
      session.on("remoteSettings", ({ maxConcurrentStreams = MOST_STREAMS }) => {
        this.#streamLimit = Math.min(maxConcurrentStreams, MOST_STREAMS);
        clearTimeout(timer);
        setImmediate(() => {
          this.#reserved = 0;
        });
        resolve();
      });
      session.on("error", (error) => reject(originFailed(error)));
      session.once("close", () => {
        clearTimeout(timer);
        clearTimeout(this.#idleTimer);
        link.socket.destroy();
        reject(new ConnectionLost(true));
      });
    });
  }

  get hasRoom(): boolean {
    return this.#open + this.#reserved < this.#streamLimit && this.#requests < MOST_REQUESTS && !this.#closing;
  }

  get #closing(): boolean {
    return this.#session.closed || this.#session.destroyed || this.link.socket.destroyed;
  }

  /** Lets the open streams finish. */
  close(): void {
    this.#session.close();
  }

  send(request: OriginRequest, trace: Trace, cancellation: Cancellation): Promise<Response> {
    trace.protocol = "h2";
    cancellation.throwIfCancelled();
    const reused = this.#requests > 0;
    const stream = this.#start(request);
    trace.sent = true;
    return new Promise((resolve, reject) => {
      let answered = false;
      let failure: unknown;
      const brokenOff = (): Error => originFailed(failure ?? { code: `RST_STREAM ${stream.rstCode}` });
      const channel = streamBody(stream, brokenOff, false);
      stream.on("error", (error) => {
        failure = error;
      });
      stream.on("response", (fields, flags, raw: Headers = []) => {
        answered = true;
        const status = Number(fields[":status"]);
        // A gRPC status with no message before it must stay one HEADERS frame.
        const bodiless = flags & constants.NGHTTP2_FLAG_END_STREAM || isBodiless(request.method, status);
        if (bodiless) stream.resume();
        resolve({ status, statusText: "", headers: withoutPseudoHeaders(raw), body: bodiless ? undefined : channel });
      });
      const { id = 0 } = stream;
      stream.on("close", () => {
        if (--this.#open === 0) this.#idleTimer.refresh();
        if (answered) return;
        const unprocessed = stream.rstCode === constants.NGHTTP2_REFUSED_STREAM || id > this.#lastProcessed;
        reject(unprocessed || (reused && this.#closing) ? new ConnectionLost(unprocessed) : brokenOff());
      });
      const abort = (reason: Error): void => {
        channel.fail(reason);
        reject(reason);
        if (stream.destroyed) return;
        // `close` would first end the request's body, and the origin would take the part for the whole.
        if (stream.writableEnded && !stream.closed) stream.close(constants.NGHTTP2_CANCEL);
        stream.destroy(stream.closed ? undefined : reason);
      };
      cancellation.onCancel(abort);
      if (request.body) upload(request.body, stream, cancellation).catch(abort);
    });
  }

  #start({ method, path, headers, sensitive, body, length }: OriginRequest): ClientHttp2Stream {
    if (this.#closing) throw new ConnectionLost(true);
    const { scheme, authority } = this.#route.origin;
    const all = length === undefined ? headers : [...headers, "content-length", String(length)];
    const stream = submitHeaders(
      all,
      () => ({
        ":method": method,
        ":scheme": scheme,
        ":authority": authority,
        ":path": path,
        [sensitiveHeaders]: sensitive,
      }),
      (fields) => this.#session.request(fields, { endStream: !body }),
    );
    forgetWhenClosed(stream);
    this.#open++;
    this.#requests++;
    return stream;
  }
}

/** An origin that has answered may close the stream early (RFC 9113, 8.1). A write after that would spoil its answer. */
async function upload(body: Body, stream: ClientHttp2Stream, cancellation: Cancellation): Promise<void> {
  const sink: Sink = {
    write: (piece) => !stream.closed && stream.write(piece),
    once: (event, listener) => stream.once(event, listener),
  };
  const last = await pump(body, sink, cancellation);
  if (!stream.closed) stream.end(last);
}
