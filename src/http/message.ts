/** Names and values in turn, in their order and letter case. Each character stands for one byte. */
export type Headers = readonly string[];

export const NO_HEADERS: Headers = [];

/** How an exchange's bytes travel. A WebSocket or an unopened tunnel has a body in each direction, like any other. */
export type Wire = "http/1.1" | "h2" | "websocket" | "tunnel";

/** A body that is pulled, so a reader that waits holds its sender back. */
export interface Body {
  /** The next piece, or nothing at the end. It rejects if the body broke off. One read at a time. */
  read(): Promise<Buffer | undefined>;
  /** All of it at once, if all has come and nothing has been read. The usual small answer then needs no waiting. */
  takeIfWhole?(): Buffer | undefined;
  /** Whether the end is known to have come, with every piece read. */
  readonly finished: boolean;
  /** How many bytes have come and wait to be read, where that can pile up. */
  readonly backlog?: number;
  /** Empty until the body has finished. */
  readonly trailers: Headers;
}

export interface Response {
  readonly status: number;
  readonly statusText: string;
  readonly headers: Headers;
  /** Absent where the head is the whole message. */
  readonly body: Body | undefined;
}

/** Headers that describe one connection and never cross a proxy (RFC 9110, 7.6.1). */
export const HOP_BY_HOP: readonly string[] = [
  "connection",
  "http2-settings",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authentication-info",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
];

const NONE: readonly string[] = [];

/** Where the next header called `name`, which is given in lower case, stands from `start` on; or -1. */
function indexOfHeader(headers: Headers, name: string, start = 0): number {
  for (let i = start; i < headers.length; i += 2) {
    const candidate = headers[i] as string;
    if (candidate.length !== name.length || ((candidate.charCodeAt(0) ^ name.charCodeAt(0)) & ~0x20) !== 0) continue;
    if (candidate === name || candidate.toLowerCase() === name) return i;
  }
  return -1;
}

export function headerValues(headers: Headers, name: string): readonly string[] {
  let at = indexOfHeader(headers, name);
  if (at < 0) return NONE;
  const values = [headers[at + 1] as string];
  for (at = indexOfHeader(headers, name, at + 2); at >= 0; at = indexOfHeader(headers, name, at + 2)) {
    values.push(headers[at + 1] as string);
  }
  return values;
}

/** The header's value, with repeats joined as a list. */
export function header(headers: Headers, name: string): string | undefined {
  const values = headerValues(headers, name);
  return values.length > 1 ? values.join(", ") : values[0];
}

/** The members of a comma-separated header, in lower case. */
export function listHeader(headers: Headers, name: string): readonly string[] {
  const value = header(headers, name)?.toLowerCase();
  if (!value) return NONE;
  const members = value.includes(",") ? value.split(",").map((member) => member.trim()) : [value.trim()];
  return members.includes("") ? members.filter((member) => member !== "") : members;
}

/** The headers that `keep` accepts. It is given each name in lower case. */
export function filterHeaders(headers: Headers, keep: (name: string, value: string) => boolean): string[] {
  const kept: string[] = [];
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    const value = headers[i + 1] as string;
    if (keep(name.toLowerCase(), value)) kept.push(name, value);
  }
  return kept;
}

export function pairs(headers: Headers): [string, string][] {
  return headers.flatMap((name, i): [string, string][] => (i % 2 === 0 ? [[name, headers[i + 1] as string]] : []));
}

export function contentLength(headers: Headers): number | undefined {
  const at = indexOfHeader(headers, "content-length");
  return at < 0 ? undefined : Number(headers[at + 1]);
}

export function isGrpc(headers: Headers): boolean {
  return /^application\/grpc(?:$|[+;])/i.test(header(headers, "content-type") ?? "");
}

/** Whether a response ends with its head, whatever its `Content-Length` says (RFC 9112, 6.3). */
export function isBodiless(method: string, status: number): boolean {
  return method === "HEAD" || status === 204 || status === 304;
}

export function withoutQuery(path: string): string {
  const mark = path.indexOf("?");
  return mark < 0 ? path : path.slice(0, mark);
}
