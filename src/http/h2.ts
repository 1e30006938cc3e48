import type { Http2Stream, OutgoingHttpHeaders } from "node:http2";
import { type Channel, channelFrom } from "./channel.ts";
import { filterHeaders, type Headers, NO_HEADERS } from "./message.ts";

// What both sides of the proxy need of `node:http2`.

/** How much a peer may send ahead, on one stream and on a whole session. */
export const STREAM_WINDOW = 1024 * 1024;
export const SESSION_WINDOW = 16 * STREAM_WINDOW;

export function withoutPseudoHeaders(raw: Headers): string[] {
  return filterHeaders(raw, (name) => !name.startsWith(":"));
}

/**
 * Calls `submit` with the headers added to `fields()`. Node refuses repeats of some names that HTTP/1 peers do
 * repeat; only then are repeats joined as lists.
 */
export function submitHeaders<T>(
  headers: Headers,
  fields: () => OutgoingHttpHeaders,
  submit: (fields: OutgoingHttpHeaders) => T,
): T {
  try {
    return submit(addFields(fields(), headers, false));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_HTTP2_HEADER_SINGLE_VALUE") throw error;
    return submit(addFields(fields(), headers, true));
  }
}

function addFields(fields: OutgoingHttpHeaders, headers: Headers, join: boolean): OutgoingHttpHeaders {
  for (let i = 0; i < headers.length; i += 2) {
    const name = (headers[i] as string).toLowerCase();
    const value = withoutTrailingBlanks(headers[i + 1] as string);
    const earlier = Object.hasOwn(fields, name) ? fields[name] : undefined;
    if (earlier === undefined) fields[name] = value;
    else if (join && name !== "set-cookie") fields[name] = `${earlier}, ${value}`;
    else if (Array.isArray(earlier)) earlier.push(value);
    else fields[name] = [String(earlier), value];
  }
  return fields;
}

/** HTTP/1 allows them and HTTP/2 does not (RFC 9113, 8.2.1). `trimEnd` would also take the byte 0xa0. */
function withoutTrailingBlanks(value: string): string {
  let end = value.length;
  while (end > 0 && value.charCodeAt(end - 1) <= 0x20) end--;
  return value.slice(0, end);
}

/**
 * What a stream receives. It ends cleanly only on END_STREAM, which must not have come yet unless `ended` says so.
 */
export function streamBody(
  stream: Http2Stream,
  brokenOff: () => Error,
  ended: boolean,
  onFirstRead?: () => void,
): Channel {
  const channel = channelFrom(stream, onFirstRead);
  let trailers = NO_HEADERS;
  let clean = ended;
  // Node emits `end` after a reset too, and a reset may carry NO_ERROR. The one difference is that END_STREAM
  // ends the readable side while the stream is still open.
  const push = stream.push;
  stream.push = (piece: Buffer | null): boolean => {
    if (piece === null && !stream.closed) clean = true;
    return push.call(stream, piece);
  };
  const settle = (): void => {
    // A peer may send everything and leave while a slow reader still has some of it to fetch.
    if (stream.readableLength > 0) {
      stream.removeAllListeners("data").pause();
      channel.push(stream.read());
    }
    if (clean) channel.end(trailers);
    else channel.fail(brokenOff());
  };
  stream.on("trailers", (_fields, _flags, raw: string[] = []) => {
    trailers = raw;
  });
  stream.on("end", settle);
  stream.on("close", () => {
    settle();
    stream.push = push;
  });
  return channel;
}

/** A closed stream lasts until a full collection, and would keep its whole exchange with it through its listeners. */
export function forgetWhenClosed(stream: Http2Stream): void {
  stream.on("error", ignore).on("close", forget);
}

function forget(this: Http2Stream): void {
  this.removeAllListeners().on("error", ignore);
}

function ignore(): void {}
