import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import fc from "fast-check";
import { expect, it } from "vitest";
import { bodyFromPieces, piecesOf, readWhole } from "../../src/http/pieces.ts";
import { mcpFact, mcpRefusal } from "../../src/inspect/mcp.ts";
import { filterToolList, mayListTools } from "../../src/inspect/tool-list.ts";
import { decide } from "../../src/rules/decide.ts";
import { parseRules } from "../../src/rules/load.ts";
import { parseTarget } from "../../src/rules/target.ts";

const SSE = ["Content-Type", "text/event-stream"];
const list = (...names) => JSON.stringify({ id: 1, result: { tools: names.map((name) => ({ name })) } });

function responseOf(pieces, headers, status = 200) {
  const buffers = async function* () {
    for await (const piece of pieces) yield Buffer.from(piece);
  };
  return { status, statusText: "", headers, body: bodyFromPieces(buffers(), { trailers: [] }) };
}
const filter = (pieces, headers) => filterToolList(responseOf(pieces, headers), (name) => name === "é", 200);
const textOf = async (response) => String(await readWhole((await response).body, 1000));

it("filters an event stream wherever it is cut, and keeps what resuming needs", async () => {
  const stream = Buffer.from(
    `: hi\r\nid: 1\r\ndata:\r\n\r\nretry: 5\nid: 2\ndata: [\ndata: ${list("é", "write")}]\n\n`,
  );
  const property = fc.asyncProperty(fc.nat(stream.length), async (cut) => {
    expect(await textOf(filter([stream.subarray(0, cut), stream.subarray(cut)], SSE))).toBe(
      `: hi\n\nid: 1\ndata: \n\nretry: 5\nid: 2\ndata: [${list("é")}]\n\n`,
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

it("passes an event on while the stream is still open", async () => {
  const endless = async function* () {
    yield "data: {}\n\n";
    await new Promise(() => {});
  };
  expect(String(await (await filter(endless(), SSE)).body.read())).toBe("data: {}\n\n");
});

it.each([
  [[list("write")], ["Content-Encoding", "gzip"], /compressed/],
  [[list("write").slice(0, -1)], [], /not JSON/],
  [[list("x".repeat(200))], [], /over the limit/],
  [["data: {\n\n"], SSE, /not JSON/],
  [[`data: ${"x".repeat(300)}`], SSE, /over the limit/],
])("refuses an answer that it cannot read (%#)", async (pieces, headers, reason) => {
  await expect(textOf(filter(pieces, headers))).rejects.toThrow(reason);
});

it.each([true, false])("holds the official client and server to the rule (JSON: %s)", async (enableJsonResponse) => {
  const rules = parseRules("version: 1\nrules: [{ origin: a.test, mcp: { tools: re* } }]", "r");
  const calls = [];
  const server = new McpServer({ name: "s", version: "1" });
  for (const name of ["read", "write"]) server.registerTool(name, {}, () => calls.push(name) && { content: [] });
  const origin = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => "1", enableJsonResponse });
  await server.connect(origin);

  async function fetch(url, init) {
    const { method } = init;
    const body = Buffer.from(init.body ?? "");
    const mcp = mcpFact({ method, path: "/", headers: [...new Headers(init.headers)].flat(), body, limit: 9999 });
    const { allow, refuse } = decide(rules, { agent: "default", method, target: parseTarget(String(url)), mcp });
    if (refuse) return Response.json({ code: refuse.code, ...mcpRefusal(body, refuse.detail) }, { status: 403 });
    const answer = await origin.handleRequest(new Request(url, init));
    if (!mayListTools(method, mcp)) return answer;
    const unfiltered = responseOf(answer.body, [...answer.headers].flat(), answer.status);
    const filtered = await filterToolList(unfiltered, allow.guards.mcp.allowsTool, 9999);
    return new Response(ReadableStream.from(piecesOf(filtered.body)), answer);
  }

  const client = new Client({ name: "c", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL("https://a.test/"), { fetch }));
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["read"]);
  await expect(client.callTool({ name: "write" })).rejects.toThrow(/MCP tool \\"write\\" is not allowed/);
  await expect(client.listResources()).rejects.toThrow(/body_denied/);
  await client.callTool({ name: "read" });
  expect(calls).toEqual(["read"]);
  await Promise.all([client.close(), server.close()]);
});
