import { brotliCompressSync, deflateSync, gzipSync } from "node:zlib";
import { CallToolRequestSchema, JSONRPCMessageSchema } from "@modelcontextprotocol/sdk/types.js";
import fc from "fast-check";
import { expect, it } from "vitest";
import { parseUnambiguous } from "../../src/inspect/json.ts";
import { mcpFact } from "../../src/inspect/mcp.ts";
import { get, post } from "./requests.ts";

const call = (name, more = {}) => ({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, ...more } });
const READ = JSON.stringify(call("read"));
const GZIP = ["Content-Encoding", "gzip"];
const withParams = (text) => `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{${text}}}`;

it.each([
  ["plain", post(READ)],
  ["escaped", post(withParams('"n\\u0061me" : "re\\u0061d"'))],
  ["in a batch with a response", post([{ jsonrpc: "2.0", id: 7, result: {} }, call("read"), call("read")])],
  ["as a notification", post({ ...call("read"), id: undefined })],
  ["with a BOM and a charset", post(`\ufeff${READ}`, ["content-type", 'Application/JSON; charset="UTF-8"'])],
  ["in gzip", post(gzipSync(READ), GZIP)],
  ["in deflate", post(deflateSync(READ), ["Content-Encoding", "Deflate"])],
  ["with mirrors", post(READ, ["Mcp-Method", "tools/call", "Mcp-Name", `=?base64?${btoa("read")}?=`])],
  ["beside a server's own query", post(READ, [], { path: "/mcp?read_only=true" })],
])("finds a call that is %s", (_, request) => {
  expect(mcpFact(request)).toEqual({ methods: ["tools/call"], tools: ["read"] });
});

it.each(["GET", "DELETE"])("finds no call in a bare %s", (method) => {
  expect(mcpFact(get("/mcp", { method }))).toEqual({ methods: [], tools: [] });
});

it("counts listening to resources as subscribing to them", () => {
  const listen = (notifications) =>
    mcpFact(post({ method: "subscriptions/listen", params: { notifications } })).methods;
  expect(listen({ toolsListChanged: true })).toEqual(["subscriptions/listen"]);
  expect(listen({ ResourceSubscriptions: ["file:///a"] })).toContain("resources/subscribe");
});

it.each([
  ...['"name"', '"NAME"', '"n\\u0061me"', '"name\\u0000x"'].map((key) => [
    /key twice/,
    post(withParams(`${key}:"write","name":"read"`)),
  ]),
  [/key twice/, post(withParams('"name":"read","arguments":{"sk":1,"\u017f\u212a":2}'))],
  [/key other than/, post({ id: 1, result: {}, Method: "tools/call", Params: { name: "write" } })],
  [/not a JSON-RPC/, post({ ...call("read"), result: {} })],
  [/not a JSON-RPC/, post({ method: ["tools/call"] })],
  [/names no tool/, post(call(["write"]))],
  [/not a JSON object/, post([[call("write")]])],
  [/empty batch/, post([])],
  [/not valid JSON/, post(READ + READ)],
  [/not valid JSON/, post(READ.slice(0, -1))],
  [/not valid JSON/, post(Buffer.from(READ, "utf16le"))],
  [/not UTF-8/, post(Buffer.from(withParams('"name":"read\xff"'), "latin1"))],
  [/nested/, post("[".repeat(100_000))],
  [/not printable/, post(call("read\0"))],
  [/more than 100/, post(Array.from({ length: 101 }, (_, n) => call(`t${n}`)))],
  [/over the limit/, post(READ, [], { limit: 10 })],
  [/expands past/, post(gzipSync(" ".repeat(2 ** 21)), GZIP)],
  [/damaged/, post(gzipSync(READ).subarray(0, -4), GZIP)],
  [/more after/, post(Buffer.concat([deflateSync(READ), deflateSync(READ)]), ["Content-Encoding", "deflate"])],
  [/Content-Encoding/, post(brotliCompressSync(READ), ["Content-Encoding", "br"])],
  [/charset/, post(READ, ["Content-Type", "application/json; charset=utf-7"])],
  [/not application\/json/, post(READ, ["Content-Type", "application/x-www-form-urlencoded"])],
  [/repeated/, post(READ, ["Content-Type", "application/json", "content_type", "text/plain"])],
  [/Connection/, post(READ, ["Connection", "Content-Type"])],
  [/Mcp-Name/, post(READ, ["Mcp-Name", "write"])],
  [/Mcp-Method/, post({ method: "ping" }, ["Mcp-Method", "tools/call"])],
  [/query/, get("/mcp?a=1;%6Dethod=tools/call")],
  [/only POST/, post(READ, [], { method: "GET" })],
])("doubts a request: %s (%#)", (reason, request) => expect(mcpFact(request).uninspectable).toMatch(reason));

it("reads JSON as JSON.parse does, unless some object has a key twice", () => {
  const key = fc.constantFrom("a", "A", "b", '"', "\\", ":", "{", "é", "É");
  const { node } = fc.letrec((tie) => ({
    node: fc.oneof(
      { maxDepth: 3 },
      fc.oneof(key, fc.string(), fc.integer()).map((value) => ({ text: JSON.stringify(value), twice: false })),
      fc.array(tie("node"), { maxLength: 3 }).map((items) => ({
        text: `[${items.map(({ text }) => text)}]`,
        twice: items.some(({ twice }) => twice),
      })),
      fc.array(fc.tuple(key, tie("node")), { maxLength: 3 }).map((pairs) => ({
        text: `{${pairs.map(([name, { text }]) => `${JSON.stringify(name)}\n: ${text}`)}}`,
        twice:
          new Set(pairs.map(([name]) => name.toLowerCase())).size < pairs.length || pairs.some(([, it]) => it.twice),
      })),
    ),
  }));
  const property = fc.property(node, ({ text, twice }) => {
    if (twice) expect(() => parseUnambiguous(text)).toThrow(/twice/);
    else expect(parseUnambiguous(text)).toEqual(JSON.parse(text));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

it.each([2, 12, 13, 14, 1500])("finds a key twice among %i, wherever the first stands", (count) => {
  const members = Array.from({ length: count }, (_, index) => `"k${index}":{"k0":1}`);
  expect(Object.keys(parseUnambiguous(`{${members}}`))).toHaveLength(count);
  for (const index of [0, count >> 1, count - 1]) {
    expect(() => parseUnambiguous(`{${members},"\\u004b${index}":2}`)).toThrow(/twice/);
  }
});

it("names the tools that the official server would call", () => {
  const message = fc.record(
    {
      jsonrpc: fc.constant("2.0"),
      id: fc.nat(),
      method: fc.constantFrom("tools/call", "tools/list", "Tools/Call"),
      params: fc.record({ name: fc.string({ minLength: 1 }), arguments: fc.record({ name: fc.string() }) }),
    },
    { requiredKeys: ["jsonrpc", "method", "params"] },
  );
  const property = fc.property(fc.array(message, { minLength: 1 }), (batch) => {
    const read = batch.map((it) => JSONRPCMessageSchema.parse(it));
    const tools = read.flatMap((it) => CallToolRequestSchema.safeParse(it).data?.params.name ?? []);
    expect(mcpFact(post(batch))).toEqual({
      methods: [...new Set(read.map((it) => it.method))],
      tools: [...new Set(tools)],
    });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
