import {
  constants,
  type IncomingHttpHeaders,
  performServerHandshake,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from "node:http2";
import type { Socket } from "node:net";
import type { Problem } from "../exchange/problem.ts";
import { AGENT_LEFT, type Reply } from "../exchange/request.ts";
import { Cancellation } from "../http/cancellation.ts";
import { forgetWhenClosed, SESSION_WINDOW, STREAM_WINDOW, streamBody, submitHeaders } from "../http/h2.ts";
import { transportOver } from "../http/h2-transport.ts";
import { filterHeaders, type Headers, headerValues, NO_HEADERS, type Response } from "../http/message.ts";
import { pump } from "../http/pieces.ts";
import { type Refusal, Refused } from "../rules/refusal.ts";
import { accept, badRequest, refuse } from "./accept.ts";
import type { Connection } from "./connection.ts";
import { watchHeads } from "./http2-heads.ts";

const MOST_STREAMS = 256;
const CUT_OFF = new Error("the response was cut off");

/** Serves HTTP/2 inside a tunnel. nghttp2 itself ends a session that floods it with resets. */
export function serveHttp2(connection: Connection, socket: Socket): ServerHttp2Session {
  const { requestHead } = connection.gateway.setup.snapshot.limits;
  const session = performServerHandshake(transportOver(socket), {
    // A head somewhat over the limit is let in, so that it can be told why it is refused.
    settings: {
      maxConcurrentStreams: MOST_STREAMS,
      initialWindowSize: STREAM_WINDOW,
      maxHeaderListSize: 4 * requestHead,
    },
    maxHeaderListPairs: 4096,
    maxSendHeaderBlockLength: 1024 * 1024,
    maxSessionMemory: MOST_STREAMS,
  });
  watchHeads(connection, session, socket);
  session.setLocalWindowSize(SESSION_WINDOW);
  session.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code?.startsWith("ERR_HTTP2"))
      refuse(connection, badRequest(`The HTTP/2 session broke the protocol (${error.code}).`));
  });
  session.once("close", () => socket.destroySoon());
  session.on("stream", (stream, fields, flags, raw: Headers = []) => {
    const reply = new Http2Reply(stream);
    const left = (): void => reply.cancellation.cancel(AGENT_LEFT);
    // After a reset with NO_ERROR, `close` waits until the upload has been read.
    forgetWhenClosed(stream.on("aborted", left).on("close", left));
    const invite = (): void => {
      if (fields.expect?.toLowerCase() === "100-continue" && reply.writable)
        stream.additionalHeaders({ ":status": 100 });
    };
    // Node reads all of a session's first packet before it announces the streams in it.
    const body =
      flags & constants.NGHTTP2_FLAG_END_STREAM
        ? undefined
        : streamBody(stream, () => AGENT_LEFT, stream.state.remoteClose === 1, invite);
    const { ":method": method = "", ":path": url = "" } = fields;
    const fault = faultOf(connection, fields, raw, requestHead);
    accept(connection, { wire: "h2", method, url, headers: asHttp1(fields, raw), body, fault }, reply);
  });
  return session;
}

function faultOf(
  { tunnel }: Connection,
  fields: IncomingHttpHeaders,
  raw: Headers,
  limit: number,
): Refusal | undefined {
  if (raw.reduce((size, text) => size + text.length + 2, 0) > limit) return headTooLarge();
  if (!fields[":path"]?.startsWith("/")) return badRequest("The request needs a :path that starts with a slash.");
  if (fields[":scheme"] !== tunnel?.origin.scheme)
    return new Refused("authority_mismatch", ":scheme is not the tunnel's.");
  return undefined;
}

export function headTooLarge(): Refused {
  return new Refused(
    "headers_too_large",
    "The request's head is larger than limits.requestHead. Send fewer or shorter headers.",
  );
}

/** HTTP/2 may split a cookie into several fields, which HTTP/1 may not (RFC 9113, 8.2.3). */
function asHttp1(fields: IncomingHttpHeaders, raw: Headers): string[] {
  const headers = filterHeaders(raw, (name) => !name.startsWith(":") && name !== "cookie");
  if (fields.cookie !== undefined) headers.push("cookie", headerValues(raw, "cookie").join("; "));
  if (fields[":authority"] !== undefined) headers.push("host", fields[":authority"]);
  return headers;
}

class Http2Reply implements Reply {
  readonly cancellation = new Cancellation();
  readonly #stream: ServerHttp2Stream;

  constructor(stream: ServerHttp2Stream) {
    this.#stream = stream;
  }

  get started(): boolean {
    return this.#stream.headersSent;
  }

  get writable(): boolean {
    return !this.#stream.headersSent && !this.#stream.closed && !this.#stream.destroyed;
  }

  async send({ status, headers, body }: Response): Promise<void> {
    const stream = this.#stream;
    if (!this.writable) throw AGENT_LEFT;
    if (status > 599) throw new Refused("upstream_failed", `The origin answered ${status}, which HTTP/2 cannot carry.`);
    const whole = body?.takeIfWhole?.();
    const plain = !body || (whole !== undefined && body.trailers.length === 0);
    this.#respond(status, headers, { endStream: !body, waitForTrailers: !plain });
    if (plain) return void (whole && stream.end(whole));
    let trailers = NO_HEADERS;
    stream.once("wantTrailers", () => {
      try {
        submitHeaders(
          trailers,
          () => ({}),
          (fields) => stream.sendTrailers(fields),
        );
      } catch {
        this.cut();
      }
    });
    const last = whole ?? (await pump(body, stream, this.cancellation));
    trailers = body.trailers;
    stream.end(last);
  }

  refuse({ status, headers, bytes }: Problem): void {
    if (!this.writable) return;
    this.#respond(status, headers, { endStream: !bytes });
    if (bytes && !this.#stream.writableEnded) this.#stream.end(bytes);
    // A tunnel's login cannot be mended from inside it.
    if (status === 407) this.#stream.session?.close();
  }

  /** `close` would send END_STREAM before its reset. */
  cut(): void {
    this.#stream.destroy(CUT_OFF);
  }

  #respond(status: number, headers: Headers, options: { endStream: boolean; waitForTrailers?: boolean }): void {
    submitHeaders(
      headers,
      () => ({ ":status": status }),
      (fields) => this.#stream.respond(fields, options),
    );
  }
}
