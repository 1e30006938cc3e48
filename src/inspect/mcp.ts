import type { McpFact } from "../rules/types.ts";
import { isObject, type JsonObject, looseMember, messagesIn, parseUnambiguous } from "./json.ts";
import { Doubt, factOrDoubt, mediaTypeOf, namesOf, queryOf, soleHeader, textOf, type WholeRequest } from "./request.ts";

const MESSAGE_KEYS = ["jsonrpc", "id", "method", "params", "result", "error"];
/** Some frameworks merge the query into the body, and some JSON-RPC servers take a call from it. */
const CALL_IN_QUERY = /^\s*(?:jsonrpc|method|params|_json)(?:$|\W)/iu;
/** Outside the range that JSON-RPC reserves, in which MCP gives codes meanings of its own. */
const REFUSED = -31_403;

/** What a request of MCP's Streamable HTTP transport asks for. */
export function mcpFact(request: WholeRequest): McpFact {
  return factOrDoubt(() => {
    const methods = new Set<string>();
    const tools = new Set<string>();
    const messages = messagesOf(request);
    for (const message of messages) {
      const { method, params } = message;
      if (method === undefined && ("result" in message || "error" in message) && params === undefined) continue;
      if (typeof method !== "string" || "result" in message || "error" in message) {
        throw new Doubt("a message in it is not a JSON-RPC request, notification or response");
      }
      methods.add(method);
      if (method === "tools/call") tools.add(toolOf(params));
      if (method === "subscriptions/listen" && watchesResources(params)) methods.add("resources/subscribe");
    }
    checkMirrors(request, messages, tools);
    return { methods: namesOf(methods), tools: namesOf(tools) };
  });
}

/**
 * Members to add to the problem that refuses `body`, for clients that look for a JSON-RPC error in it.
 * The official client shows the whole text of a 403. `id` is the problem's, so the call's own goes under `data`.
 */
export function mcpRefusal(body: Buffer, message: string): JsonObject {
  const call = factOrDoubt(() => parseUnambiguous(body.toString()));
  const id = isObject(call) && ["string", "number"].includes(typeof call.id) ? call.id : null;
  return { jsonrpc: "2.0", error: { code: REFUSED, message, data: { id } } };
}

function messagesOf(request: WholeRequest): JsonObject[] {
  const { method, body } = request;
  const query = queryOf(request);
  if (query && [...new URLSearchParams(query.replaceAll(";", "&")).keys()].some((name) => CALL_IN_QUERY.test(name))) {
    throw new Doubt("its query has part of a JSON-RPC call");
  }
  // GET opens or resumes a stream, and DELETE ends a session.
  if ((method === "GET" || method === "DELETE") && body.length === 0) return [];
  if (method !== "POST") throw new Doubt("MCP uses only POST, and GET or DELETE with no body");
  if (mediaTypeOf(request) !== "application/json") throw new Doubt("its Content-Type is not application/json");
  return messagesIn(parseUnambiguous(textOf(request)), MESSAGE_KEYS);
}

function toolOf(params: unknown): string {
  if (isObject(params) && typeof params.name === "string") return params.name;
  throw new Doubt("a tools/call in it names no tool");
}

function watchesResources(params: unknown): boolean {
  const resources = looseMember(looseMember(params, "notifications"), "resourceSubscriptions") ?? [];
  return !Array.isArray(resources) || resources.length > 0;
}

/** Since revision 2026-07-28 these headers repeat the body, and a gateway may route by them alone. */
function checkMirrors({ headers }: WholeRequest, messages: readonly JsonObject[], tools: ReadonlySet<string>): void {
  const method = soleHeader(headers, "mcp-method");
  if (method !== undefined && !(messages.length > 0 && messages.every((message) => message.method === method))) {
    throw new Doubt("its Mcp-Method header and its body disagree");
  }
  const name = soleHeader(headers, "mcp-name");
  if (name !== undefined && [...tools].some((tool) => !spellingsOf(tool).includes(name))) {
    throw new Doubt("its Mcp-Name header and its body disagree");
  }
}

function spellingsOf(tool: string): string[] {
  const encoded = `=?base64?${Buffer.from(tool).toString("base64")}?=`;
  return tool.startsWith("=?") ? [encoded] : [tool, encoded];
}
