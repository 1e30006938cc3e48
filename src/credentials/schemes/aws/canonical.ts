import type { Headers } from "../../../http/message.ts";
import { percentDecode, percentEncode } from "../percent.ts";

// The canonical forms of Signature Version 4. They are only signed: what is sent keeps the agent's spelling.

/** Those that a hop on the way may add to or change. */
const UNSIGNED = /^(?:accept-encoding|cookie|te|user-agent|x-amzn-trace-id|sec-.*)$/;
const PLAIN_PATH = /^(?:\/[\w.~-]+)*\/?$/;
const UNRESERVED = /^[\w.~-]*$/;

export function isS3(service: string): boolean {
  return /^s3(?:$|-object-lambda$|-outposts$|express$)/.test(service);
}

/** S3 signs a key encoded once, and keeps empty segments. Other services drop them, and encode what was sent again. */
export function canonicalPath(path: string, service: string): string {
  if (PLAIN_PATH.test(path)) return path;
  if (isS3(service)) return path.split("/").map(encodedOnce).join("/");
  return path.split(/\/+/).map(percentEncode).join("/");
}

export function canonicalQuery(query: string): string {
  if (query === "") return "";
  const pairs = query
    .replaceAll("+", " ")
    .split("&")
    .filter((pair) => pair !== "")
    .map((pair) => {
      const mark = pair.includes("=") ? pair.indexOf("=") : pair.length;
      // A space sorts before all that encoding leaves, so names are ordered first and then values.
      return `${encodedOnce(pair.slice(0, mark))} ${encodedOnce(pair.slice(mark + 1))}`;
    });
  return pairs.sort().join("&").replaceAll(" ", "=");
}

/** The lines to sign, each with its line break, and the list of their names. */
export function canonicalHeaders(host: string, headers: Headers): { lines: string; names: string } {
  const values = new Map([["host", host]]);
  for (let i = 0; i < headers.length; i += 2) {
    const name = (headers[i] as string).toLowerCase();
    if (UNSIGNED.test(name)) continue;
    const written = headers[i + 1] as string;
    const value = /[ \t]/.test(written) ? written.replace(/[ \t]+/g, " ").replace(/^ | $/g, "") : written;
    const earlier = values.get(name);
    values.set(name, earlier === undefined ? value : `${earlier},${value}`);
  }
  const names = [...values.keys()].sort();
  let lines = "";
  for (const name of names) lines += `${name}:${values.get(name)}\n`;
  return { lines, names: names.join(";") };
}

function encodedOnce(text: string): string {
  return UNRESERVED.test(text) ? text : percentEncode(percentDecode(text));
}
