import { createParser, type EventSourceMessage } from "eventsource-parser";
import { type Body, filterHeaders, header, listHeader, type Response } from "../http/message.ts";
import { bodyFromPieces, piecesOf, readWhole } from "../http/pieces.ts";
import { Refused } from "../rules/refusal.ts";
import type { McpFact } from "../rules/types.ts";
import { isObject } from "./json.ts";

type AllowsTool = (name: string) => boolean;

/** They describe the bytes that the origin sent. */
const OF_THE_ORIGINAL = new Set(["content-length", "content-digest", "repr-digest", "content-md5", "digest", "etag"]);

/** Whether the answer can hold a list of tools. A GET may resume the stream of any earlier request. */
export function mayListTools(method: string, fact: McpFact): boolean {
  return method === "GET" || "uninspectable" in fact || fact.methods.includes("tools/list");
}

/** Takes the tools that are not allowed out of an MCP answer. `limit` bounds a JSON body, or one event. */
export async function filterToolList(response: Response, allowsTool: AllowsTool, limit: number): Promise<Response> {
  const { status, body } = response;
  // Clients look for no result in these.
  if (!body || status === 202 || status >= 300) return response;
  if (listHeader(response.headers, "content-encoding").some((coding) => coding !== "identity")) {
    throw unreadable("it is compressed");
  }
  const headers = filterHeaders(response.headers, (name) => !OF_THE_ORIGINAL.has(name));
  if (/^text\/event-stream\s*(?:;|$)/i.test(header(headers, "content-type") ?? "")) {
    return { ...response, headers, body: bodyFromPieces(filterEvents(body, allowsTool, limit), body) };
  }
  const whole = await readWhole(body, limit);
  if (!whole) throw unreadable(`it is over the limit of ${limit} bytes`);
  const bytes = Buffer.from(filterMessages(new TextDecoder().decode(whole), allowsTool));
  headers.push("content-length", String(bytes.length));
  return { ...response, headers, body: bodyFromPieces(only(bytes), body) };
}

async function* only(bytes: Buffer): AsyncGenerator<Buffer> {
  yield bytes;
}

/** Each event is written out afresh, so that the client reads only what was read here. */
async function* filterEvents(body: Body, allowsTool: AllowsTool, limit: number): AsyncGenerator<Buffer> {
  const decoder = new TextDecoder();
  const ready: string[] = [];
  const parser = createParser({
    maxBufferSize: limit,
    onEvent: (event) => ready.push(spellEvent(event, allowsTool)),
    onRetry: (milliseconds) => ready.push(`retry: ${milliseconds}\n`),
    onComment: (comment) => ready.push(`: ${comment}\n\n`),
    onError({ type }) {
      if (type === "max-buffer-size-exceeded") throw unreadable(`an event is over the limit of ${limit} bytes`);
    },
  });
  for await (const piece of piecesOf(body)) {
    parser.feed(decoder.decode(piece, { stream: true }));
    yield Buffer.from(ready.splice(0).join(""));
  }
}

function spellEvent({ id, event, data }: EventSourceMessage, allowsTool: AllowsTool): string {
  const filtered = event === undefined || event === "message" ? filterMessages(data, allowsTool) : data;
  const head = (event === undefined ? "" : `event: ${event}\n`) + (id === undefined ? "" : `id: ${id}\n`);
  return `${head}data: ${filtered.replaceAll("\n", "\ndata: ")}\n\n`;
}

/** Text with nothing to take out stays as it is. */
function filterMessages(text: string, allowsTool: AllowsTool): string {
  if (text.trim() === "") return text;
  const parsed = parseJson(text);
  let changed = false;
  for (const message of [parsed].flat()) {
    const result = isObject(message) ? message.result : undefined;
    if (!isObject(result) || !Array.isArray(result.tools)) continue;
    const tools = result.tools.filter((tool) => typeof tool?.name === "string" && allowsTool(tool.name));
    changed ||= tools.length < result.tools.length;
    Object.assign(result, { tools });
    // A shared cache must not give this list to a caller under another rule.
    if (changed && "cacheScope" in result) Object.assign(result, { cacheScope: "private" });
  }
  return changed ? JSON.stringify(parsed) : text;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw unreadable("it is not JSON");
  }
}

function unreadable(why: string): Refused {
  return new Refused("upstream_failed", `The MCP server's answer cannot be checked for tools: ${why}.`);
}
