import { randomUUID } from "node:crypto";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { Agent, fetch } from "undici";
import { beforeEach, describe, expect, it } from "vitest";
import { cleanUp, startOrigin } from "../../support/index.ts";
import { KEY, keyedRules, startKeyedProxy } from "../../support/stage.ts";
import { agentOn, expectOfflineAgreement, WIRES } from "../../support/wires.ts";

const ACCEPT = { accept: "application/json, text/event-stream" };
const NOTHING = { reads: 0, writes: 0, resources: 0, prompts: 0 };
const done = { ...NOTHING };
const transports = new Map();

function ticketServer() {
  const server = new McpServer({ name: "tickets", version: "1" });
  const text = (kind) => ({ type: "text", text: `${kind} ${++done[kind]}` });
  server.registerTool("read_ticket", {}, () => ({ content: [text("reads")] }));
  server.registerTool("delete_ticket", {}, () => ({ content: [text("writes")] }));
  server.registerResource("all", "tickets://all", {}, ({ href }) => ({
    contents: [{ uri: href, ...text("resources") }],
  }));
  server.registerPrompt("triage", {}, () => ({ messages: [{ role: "user", content: text("prompts") }] }));
  return server;
}

/** Answers in JSON under /json, and with event streams elsewhere. /moved/X and /unguarded/X redirect to /X. */
async function serve(req, res, { body }) {
  const [, location] = /^\/(?:moved|unguarded)(.+)/.exec(req.url) ?? [];
  if (location) return res.writeHead(307, { location }).end();
  let transport = transports.get(req.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: req.url === "/json",
      onsessioninitialized: (id) => void transports.set(id, transport),
    });
    await ticketServer().connect(transport);
  }
  await transport.handleRequest(req, res, body ? JSON.parse(body) : undefined);
}

const tickets = await startOrigin(serve, { host: "tickets.test" });
const twin = await startOrigin(serve, { host: "twin.test" });
const withKey = { agents: ["*"], credential: ["key", "spare"] };
const rulesFor = (tools) => [
  tickets.rule({ id: "main", paths: ["/json", "/events", "/moved/**"], ...withKey, mcp: { tools }, redirects: {} }),
  tickets.rule({ paths: ["/wide"], mcp: { tools, methods: ["resources/*", "prompts/get"] } }),
  tickets.rule({ paths: ["/second"], ...withKey, mcp: { tools } }),
  tickets.rule({ ...withKey, redirects: {} }),
  twin.rule({ ...withKey, mcp: { tools } }),
];
const more = { agents: { coder: {}, other: {} }, credentials: { spare: { type: "none" } } };
const proxy = await startKeyedProxy(rulesFor(["read_*"]), more);

beforeEach(() => {
  Object.assign(done, NOTHING);
});

async function connect(agent, wire, path) {
  const ALPNProtocols = [wire === "HTTP/2" ? "h2" : "http/1.1"];
  const dial = (_options, made) =>
    agent.client.tunnel(tickets.url, { ALPNProtocols }).then((it) => made(null, it), made);
  const dispatcher = new Agent({ allowH2: true, connect: dial });
  const transport = new StreamableHTTPClientTransport(new URL(tickets.url + path), {
    fetch: (url, init) => fetch(url, { ...init, dispatcher }),
  });
  const client = new Client({ name: "agent", version: "1" });
  cleanUp(() => client.close().then(() => dispatcher.destroy()));
  await client.connect(transport);
  return client;
}

const call = (name, id = 1) => ({ jsonrpc: "2.0", id, method: "tools/call", params: { name } });

/** Gives the headers that continue the session. */
async function initialize(agent) {
  const params = { protocolVersion: "2025-03-26", capabilities: {}, clientInfo: { name: "agent", version: "1" } };
  const message = { jsonrpc: "2.0", id: 0, method: "initialize", params };
  const { headers } = await agent.post(`${tickets.url}/json`, message, ACCEPT);
  return { ...ACCEPT, "mcp-session-id": headers["mcp-session-id"] };
}

describe.each(WIRES)("over %s", (wire) => {
  it.each(["/json", "/events", "/moved/events"])("lists and runs only the listed tools at %s", async (path) => {
    const client = await connect(agentOn(proxy, wire), wire, path);
    expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["read_ticket"]);
    await expect(client.callTool({ name: "delete_ticket" })).rejects.toThrow(/delete_ticket.* is not allowed/);
    await expect(client.readResource({ uri: "tickets://all" })).rejects.toThrow(/resources\/read.* is not allowed/);
    await expect(client.getPrompt({ name: "triage" })).rejects.toThrow(/prompts\/get.* is not allowed/);
    expect((await client.callTool({ name: "read_ticket" })).content).toMatchObject([{ text: "reads 1" }]);
    expect(done).toEqual({ ...NOTHING, reads: 1 });
    expect(tickets.requests.at(-1).headers.authorization).toBe(`Bearer ${KEY}`);
  });

  it("opens resources and prompts where the rule lists them", async () => {
    const client = await connect(agentOn(proxy, wire), wire, "/wide");
    await client.readResource({ uri: "tickets://all" });
    await client.getPrompt({ name: "triage" });
    await expect(client.listPrompts()).rejects.toThrow(/body_denied/);
    expect(done).toEqual({ ...NOTHING, resources: 1, prompts: 1 });
  });

  it("refuses a whole batch for one call in it, and filters a list inside a batch", async () => {
    const agent = agentOn(proxy, wire);
    const session = await initialize(agent);
    const send = (second) => agent.post(`${tickets.url}/json`, [call("read_ticket"), second], session);
    expect([(await send(call("delete_ticket", 2))).code, done]).toEqual(["body_denied", NOTHING]);
    const [, list] = (await send({ jsonrpc: "2.0", id: 2, method: "tools/list" })).json();
    expect([list.result.tools.map(({ name }) => name), done.reads]).toEqual([["read_ticket"], 1]);
  });

  it.each([
    ["origin", `${twin.url}/json`, {}, {}],
    ["rule", `${tickets.url}/second`, {}, {}],
    ["rule, with no mcp key", `${tickets.url}/plain`, {}, {}],
    ["agent", `${tickets.url}/json`, { agent: "other" }, {}],
    ["session", `${tickets.url}/json`, { session: "another" }, {}],
    ["record", `${tickets.url}/json`, {}, { "postern-credential": "spare" }],
  ])("lets no other %s use, resume or delete a session", async (_what, url, claims, picked) => {
    const owner = agentOn(proxy, wire);
    const session = await initialize(owner);
    const stranger = agentOn(proxy, wire, { session: owner.session, ...claims });
    const [headers, before] = [{ ...session, ...picked }, tickets.requests.length];
    const answers = await Promise.all([
      stranger.post(url, call("read_ticket"), headers),
      stranger.request(url, { headers: { ...headers, "last-event-id": "1" } }),
      stranger.request(url, { method: "DELETE", headers }),
    ]);
    expect(answers.map(({ code }) => code)).toEqual(Array(3).fill("session_not_found"));
    expect([tickets.requests.length, twin.connections]).toEqual([before, 0]);
    expect((await owner.post(`${tickets.url}/json`, call("read_ticket"), session)).text).toContain("reads 1");
  });

  it("holds a redirect from an unguarded rule to the tools of the rule that it leads to", async () => {
    const answer = await agentOn(proxy, wire).post(`${tickets.url}/unguarded/json`, call("delete_ticket"), ACCEPT);
    expect([answer.code, tickets.requests.at(-1).url, done]).toEqual(["body_denied", "/unguarded/json", NOTHING]);
  });

  it("forgets a session that its owner deleted", async () => {
    const agent = agentOn(proxy, wire);
    const headers = await initialize(agent);
    expect((await agent.request(`${tickets.url}/json`, { method: "DELETE", headers })).status).toBe(200);
    expect((await agent.post(`${tickets.url}/json`, call("read_ticket"), headers)).code).toBe("session_not_found");
  });
});

it("keeps a binding through a reload and a crash, while the rules of the moment decide each call", async () => {
  const [owner, stranger] = [agentOn(proxy, "HTTP/2"), agentOn(proxy, "HTTP/2")];
  const session = await initialize(owner);
  const attempt = async (agent, tool) => (await agent.post(`${tickets.url}/json`, call(tool), session)).code;
  await proxy.reload(keyedRules(rulesFor(["delete_*"]), more));
  expect([await attempt(owner, "read_ticket"), await attempt(owner, "delete_ticket")]).toEqual([
    "body_denied",
    undefined,
  ]);
  proxy.writeRules(keyedRules(rulesFor(["read_*"]), more));
  await proxy.restart("SIGKILL");
  expect(await attempt(stranger, "read_ticket")).toBe("session_not_found");
  expect([await attempt(owner, "read_ticket"), await attempt(owner, "delete_ticket")]).toEqual([
    undefined,
    "body_denied",
  ]);
  expect(done).toEqual({ ...NOTHING, reads: 1, writes: 1 });
});

it("reaches the same verdicts offline, and runs no tool for it", async () => {
  const body = ["--header", "Content-Type: application/json", "--body", JSON.stringify(call("delete_ticket"))];
  const explain = ["POST", `${tickets.url}/json`, "--agent", "coder", ...body];
  await expectOfflineAgreement(proxy, tickets, explain, { code: "body_denied", rule: "main" });
  expect(done).toEqual(NOTHING);
});
