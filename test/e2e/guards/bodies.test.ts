import { gunzipSync, gzipSync } from "node:zlib";
import { buildSchema, graphql } from "graphql";
import { beforeEach, describe, expect, it } from "vitest";
import { startOrigin, startProxy, until } from "../../support/index.ts";
import { auditText } from "../../support/scripted.ts";
import { agentOn, echoWebSockets, expectOfflineAgreement, WIRES } from "../../support/wires.ts";

const KiB = 1024;
const JSON_TYPE = { "content-type": "application/json" };
const schema = buildSchema("type Query { issue: Int, payroll: Int } type Mutation { close: Int }");
let writes = 0;
const rootValue = { issue: () => 7, payroll: () => ++writes, close: () => ++writes };

const api = await startOrigin(
  async (req, res, { bytes }) => {
    if (req.url !== "/graphql" && !req.url.includes("?")) return res.end("ok");
    const text = req.headers["content-encoding"] ? gunzipSync(bytes) : bytes;
    const asked = req.method === "GET" ? Object.fromEntries(new URL(req.url, api.url).searchParams) : JSON.parse(text);
    const run = ({ query, operationName }) => graphql({ schema, rootValue, source: query, operationName });
    res.end(JSON.stringify(await Promise.all([asked].flat().map(run))));
  },
  { protocol: "h2" },
);
echoWebSockets(api);
const url = `${api.url}/graphql`;
const front = await startOrigin((_req, res) => res.writeHead(307, { location: url }).end(), { host: "front.test" });
const proxy = await startProxy({
  rules: {
    agents: { coder: {}, second: {}, third: {} },
    rules: [
      api.rule({ id: "graph", paths: ["/graphql"], graphql: { operations: ["query"], fields: ["issue"] } }),
      api.rule({ paths: ["/mcp"], mcp: { tools: ["*"] } }),
      api.rule({ paths: ["/upload"] }),
      front.rule({ redirects: { origins: [api.url], addresses: ["127.0.0.1"] } }),
    ],
    limits: { inspectedBody: "64KiB", agentMemory: "100KiB", processMemory: "150KiB" },
  },
});

const READ = { query: "{ issue }" };
const padded = (size) => JSON.stringify(READ).padEnd(size);

beforeEach(() => {
  api.requests.length = 0;
});

describe.each(WIRES)("graphql over %s", (wire) => {
  const agent = agentOn(proxy, wire);
  const both = "query Read { issue } mutation Write { close }";

  it.each([
    ["a mutation", { query: "mutation { close }" }],
    ["the mutation that operationName picks", { query: both, operationName: "Write" }],
    ["a field behind an alias", { query: "{ issue: payroll }" }],
    ["a field behind fragments", { query: "{ ...A } fragment A on Query { ... on Query { payroll } }" }],
    ["a mutation in a batch", [READ, { query: "mutation { close }" }]],
  ])("refuses %s, directly and after a redirect", async (_what, body) => {
    const answers = await Promise.all([agent.post(url, body), agent.post(front.url, body)]);
    expect([answers.map(({ code }) => code), api.requests]).toEqual([["body_denied", "body_denied"], []]);
  });

  it("judges a GET by its query string", async () => {
    const get = (query) => agent.request(`${url}?${new URLSearchParams({ query })}`);
    expect([(await get("mutation { close }")).code, api.requests]).toEqual(["body_denied", []]);
    expect((await get("{ issue }")).json()).toEqual([{ data: { issue: 7 } }]);
  });

  it.each([
    ["the query that operationName picks", url, JSON.stringify({ query: both, operationName: "Read" }), {}],
    ["a query after a redirect", front.url, JSON.stringify(READ), {}],
    ["a body of exactly the limit", url, padded(64 * KiB), {}],
    ["a gzipped body", url, gzipSync(padded(KiB)), { "content-encoding": "gzip" }],
  ])("sends %s byte for byte", async (_what, to, body, headers) => {
    const answer = await agent.request(to, { body, headers: { ...JSON_TYPE, ...headers } });
    expect(answer.json()).toEqual([{ data: { issue: 7 } }]);
    expect(api.requests.map(({ bytes }) => bytes.equals(Buffer.from(body)))).toEqual([true]);
  });
});

describe.each(WIRES)("a body that cannot be inspected, over %s", (wire) => {
  const agent = agentOn(proxy, wire);

  it.each([
    ["is not JSON", "{", {}],
    ["repeats a key", '{"query":"{ issue }","query":"mutation { close }"}', {}],
    ["has keys that differ in case", '{"query":"{ issue }","variables":{"a":1,"A":2}}', {}],
    ["names a persisted query", '{"extensions":{"persistedQuery":{"sha256Hash":"ab"}}}', {}],
    ["is in another charset", padded(20), { "content-type": "application/json; charset=utf-7" }],
    ["is a form", "query=mutation{close}", { "content-type": "application/x-www-form-urlencoded" }],
    ["is not UTF-8", Buffer.from('{"query":"{ issue } #\xff"}', "latin1"), {}],
    ["is in an unknown encoding", padded(20), { "content-encoding": "compress" }],
    ["expands past the limit", gzipSync(padded(65 * KiB)), { "content-encoding": "gzip" }],
    ["is gzip that stops early", gzipSync(padded(KiB)).subarray(0, -4), { "content-encoding": "gzip" }],
    ["comes with another method", padded(20), { "x-http-method-override": "PUT" }],
    ["is past the limit", padded(64 * KiB + 1), {}],
  ])("goes nowhere if it %s", async (_what, body, headers) => {
    const send = (to) => agent.request(to, { body, headers: { ...JSON_TYPE, ...headers } });
    const answers = await Promise.all([url, `${api.url}/mcp`].map(send));
    expect([answers.map(({ code }) => code), api.requests]).toEqual([Array(2).fill("body_uninspectable"), []]);
  });

  it.each([
    ["declared, before any of it comes", { "content-length": 1 << 30 }, ""],
    ["not declared, before its end", {}, padded(65 * KiB)],
  ])("is refused for a size that is %s", async (_what, length, start) => {
    const { body, answer, leave } = await agent.start(url, { headers: { ...JSON_TYPE, ...length } });
    body.write(start);
    expect([(await answer).code, api.requests]).toEqual(["body_uninspectable", []]);
    leave();
  });

  it("goes nowhere if it is too large and a redirect leads to the rule", async () => {
    const answer = await agent.request(front.url, { body: padded(65 * KiB), headers: JSON_TYPE });
    expect([answer.code, api.requests]).toEqual(["body_uninspectable", []]);
  });

  it.each([{ "content-length": 100 }, {}])("goes nowhere if it is cut short (%o)", async (length) => {
    const quitter = agentOn(proxy, wire);
    const { body, leave } = await quitter.start(url, { headers: { ...JSON_TYPE, ...length } });
    await new Promise((written) => body.write(JSON.stringify(READ), written));
    await agent.request(`${api.url}/upload`);
    leave();
    await until(() => auditText(proxy).includes(`"${quitter.session}"`));
    expect(api.requests.map((seen) => seen.url)).toEqual(["/upload"]);
  });

  it("is streamed by a rule that inspects nothing", async () => {
    await agent.request(`${api.url}/upload`, { body: padded(2048 * KiB) });
    expect(api.requests.map(({ bytes }) => bytes.length)).toEqual([2048 * KiB]);
  });
});

it.each([url, `${api.url}/mcp`, front.url])("lets no WebSocket slip past a body rule", async (to) => {
  await expect(agentOn(proxy, "HTTP/1.1").webSocket(to)).rejects.toThrow(/403/);
  expect(api.requests).toEqual([]);
});

it.each([
  ["an agent", ["coder", "coder"]],
  ["the process", ["coder", "second", "third"]],
])("refuses the body that passes the memory of %s, and gives the memory back", async (_whose, names) => {
  const agents = names.map((agent) => agentOn(proxy, "HTTP/2", { agent }));
  const uploads = await Promise.all(agents.map((agent) => agent.start(url, { headers: JSON_TYPE })));
  for (const { body } of uploads) body.write(padded(60 * KiB));
  expect((await Promise.race(uploads.map(({ answer }) => answer))).code).toBe("overloaded");
  for (const { body } of uploads) body.end();
  const served = (await Promise.all(uploads.map(({ answer }) => answer))).filter(({ status }) => status === 200);
  expect([served.length, api.requests.length]).toEqual([names.length - 1, names.length - 1]);
  for (const agent of agents) {
    expect((await agent.request(url, { body: padded(60 * KiB), headers: JSON_TYPE })).status).toBe(200);
  }
});

it("reaches the same verdicts offline, and has written nothing in all of this", async () => {
  const body = ["--header", "Content-Type: application/json", "--body", '{"query":"mutation { close }"}'];
  await expectOfflineAgreement(proxy, api, ["POST", url, "--agent", "coder", ...body], { code: "body_denied" });
  expect(writes).toBe(0);
});
