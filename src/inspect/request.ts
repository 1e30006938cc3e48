import { gunzipSync, inflateSync, type Zlib } from "node:zlib";
import { type Headers, listHeader } from "../http/message.ts";
import type { Uninspectable } from "../rules/types.ts";

/** A request with its whole body, as the agent sent it. */
export interface WholeRequest {
  readonly method: string;
  /** With its query. */
  readonly path: string;
  readonly headers: Headers;
  readonly body: Buffer;
  /** Bounds the body, before and after it is decompressed. */
  readonly limit: number;
}

/** A fact goes in the log, so an agent must not be able to make it large. */
const MOST_NAMES = 100;
const NAME = /^[^\p{Cc}\p{Cs}]{1,256}$/u;
const CONTENT_TYPE = /^([\w.+-]+\/[\w.+-]+)[ \t]*(?:;[ \t]*(?:charset=(?:utf-?8|"utf-?8"))?)?$/;
// Both start with bytes that no JSON object does, so a server that ignores the header reads no request at all.
const DECOMPRESSORS = new Map([
  ["gzip", gunzipSync],
  ["deflate", inflateSync],
]);
const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Why a request cannot be inspected. It never quotes the request. */
export class Doubt extends Error {}

export function factOrDoubt<Fact>(inspect: () => Fact): Fact | Uninspectable {
  try {
    return inspect();
  } catch (error) {
    if (error instanceof Doubt) return { uninspectable: error.message };
    throw error;
  }
}

export function namesOf(names: ReadonlySet<string>): string[] {
  if (names.size > MOST_NAMES) throw new Doubt(`it names more than ${MOST_NAMES} methods, tools or fields`);
  const list = [...names];
  if (!list.every((name) => NAME.test(name))) throw new Doubt("a name in it is empty, too long or not printable");
  return list;
}

/** The value of a header that may come once. Gateways that follow CGI read `_` in a name as `-`. */
export function soleHeader(headers: Headers, name: string): string | undefined {
  let value: string | undefined;
  for (let at = 0; at < headers.length; at += 2) {
    const written = headers[at] as string;
    if (written.length !== name.length || written.toLowerCase().replaceAll("_", "-") !== name) continue;
    if (value !== undefined || written.includes("_")) throw new Doubt(`its ${name} header is repeated or misspelled`);
    value = (headers[at + 1] as string).trim();
  }
  return value;
}

/** A server picks its parser by the type: sent as a form, a JSON string can hold a whole other request. */
export function mediaTypeOf({ headers }: WholeRequest): string | undefined {
  if (listHeader(headers, "connection").some((name) => name.startsWith("content-"))) {
    throw new Doubt("its Connection header would remove a header that describes the body");
  }
  const written = soleHeader(headers, "content-type");
  const type = CONTENT_TYPE.exec(written?.toLowerCase() ?? "")?.[1];
  if (written && !type) throw new Doubt("its Content-Type has a parameter other than charset=utf-8");
  return type;
}

export function codingOf({ headers }: WholeRequest): string | undefined {
  const coding = soleHeader(headers, "content-encoding")?.toLowerCase();
  return coding === "identity" ? undefined : coding;
}

export function textOf(request: WholeRequest): string {
  const { body, limit } = request;
  if (body.length > limit) throw new Doubt(`its body is over the limit of ${limit} bytes`);
  const coding = codingOf(request);
  const bytes = coding ? decompress(body, coding, limit) : body;
  try {
    return utf8.decode(bytes);
  } catch {
    throw new Doubt("its body is not UTF-8");
  }
}

export function queryOf({ path }: WholeRequest): string {
  const mark = path.indexOf("?");
  return mark === -1 ? "" : path.slice(mark + 1);
}

function decompress(body: Buffer, coding: string, limit: number): Buffer {
  const decompressor = DECOMPRESSORS.get(coding);
  if (!decompressor) throw new Doubt("its Content-Encoding is not gzip or deflate");
  let result: { buffer: Buffer; engine: Zlib };
  try {
    result = decompressor(body, { maxOutputLength: limit, info: true }) as unknown as typeof result;
  } catch {
    throw new Doubt(`its compressed body is damaged, or expands past the limit of ${limit} bytes`);
  }
  if (result.engine.bytesWritten !== body.length) throw new Doubt("there is more after its compressed body");
  return result.buffer;
}
