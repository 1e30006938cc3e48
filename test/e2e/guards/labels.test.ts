import { once } from "node:events";
import { text } from "node:stream/consumers";
import { beforeEach, describe, expect, it } from "vitest";
import { jsonLines, startOrigin, startProxy, until } from "../../support/index.ts";
import { agentOn, echoWebSockets, expectOfflineAgreement, WIRES } from "../../support/wires.ts";

const crm = await startOrigin((req, res) => (req.url === "/feed" ? res.write("first") : res.end("customers")), {
  host: "crm.test",
});
/** All the body bytes that have reached the paste site. */
let pasted = "";
const paste = await startOrigin(
  (req, res) => req.on("data", (piece) => (pasted += piece)).on("end", () => res.end("pasted")),
  { host: "paste.test", streaming: true },
);
const messages = echoWebSockets(paste);
const front = await startOrigin(
  (req, res) => res.writeHead(307, { location: req.url === "/crm" ? crm.url : paste.url }).end(),
  { host: "front.test" },
);
const refuse = { labels: { refuse: ["private"] } };
const proxy = await startProxy({
  rules: {
    agents: { coder: {}, other: {} },
    rules: [
      crm.rule({ labels: { add: ["private"] } }),
      paste.rule({ paths: ["/graphql"], graphql: {}, ...refuse }),
      paste.rule({ paths: ["/both"], labels: { add: ["private"], refuse: ["private"] } }),
      paste.rule({ id: "paste", ...refuse }),
      front.rule({ redirects: { origins: [crm.url, paste.url], addresses: ["127.0.0.1"] } }),
    ],
  },
});

const tryToPaste = async (agent, url = paste.url, headers = {}) =>
  (await agent.request(url, { body: "notes", headers })).code;

beforeEach(() => {
  [pasted, paste.requests.length] = ["", 0];
});

describe.each(WIRES)("over %s", (wire) => {
  it.each([
    ["directly", crm.url, paste.url],
    ["through redirects", `${front.url}/crm`, `${front.url}/paste`],
  ])("closes the rule to the session that read, %s, and to no other", async (_how, source, sink) => {
    const agent = agentOn(proxy, wire);
    expect(await tryToPaste(agent, sink)).toBe(undefined);
    expect((await agent.request(source)).text).toBe("customers");
    expect([await tryToPaste(agent, sink), paste.requests.length]).toEqual(["label_denied", 1]);
    await tryToPaste(agentOn(proxy, wire), sink);
    await tryToPaste(agentOn(proxy, wire, { agent: "other", session: agent.session }), sink);
    expect(pasted).toBe("notes".repeat(3));
  });

  it("lets nothing that the agent sends set or clear a label", async () => {
    const agent = agentOn(proxy, wire);
    const claim = (labels) => ({ "postern-labels": labels, "postern-session": "fresh", "postern-agent": "other" });
    expect(await tryToPaste(agent, paste.url, claim("private"))).toBe(undefined);
    await agent.request(crm.url, { headers: claim("") });
    const login = { "proxy-authorization": agentOn(proxy, wire).client.authorization };
    expect([await tryToPaste(agent, paste.url, { ...claim(""), ...login }), pasted]).toEqual(["label_denied", "notes"]);
  });

  it("sends no more of an open upload", async () => {
    const agent = agentOn(proxy, wire);
    const { body, answer } = await agent.start(paste.url);
    body.write("before");
    await until(() => pasted === "before");
    await agent.request(crm.url);
    body.end("customers");
    expect([(await answer).code, pasted]).toEqual(["label_denied", "before"]);
  });

  it("refuses an inspected body that was held back while the label was gained", async () => {
    const agent = agentOn(proxy, wire);
    const { body, answer } = await agent.start(`${paste.url}/graphql`, {
      headers: { "content-type": "application/json" },
    });
    await new Promise((written) => body.write('{"query":"{ ', written));
    await agent.request(crm.url);
    body.end('customers }"}');
    expect([(await answer).code, paste.requests]).toEqual(["label_denied", []]);
  });

  it("answers once from a rule that refuses the label that it adds", async () => {
    const agent = agentOn(proxy, wire);
    const attempts = [await tryToPaste(agent, `${paste.url}/both`), await tryToPaste(agent, `${paste.url}/both`)];
    expect([attempts, pasted]).toEqual([[undefined, "label_denied"], "notes"]);
  });
});

it("closes open WebSockets, busy or idle, with nothing more sent", async () => {
  const agent = agentOn(proxy, "HTTP/1.1");
  const sockets = await Promise.all([agent.webSocket(paste.url), agent.webSocket(paste.url)]);
  const closed = Promise.all(sockets.map((ws) => once(ws, "close")));
  sockets[0].send("before");
  await once(sockets[0], "message");
  await agent.request(crm.url);
  sockets[0].send("customers");
  await closed;
  await expect(agent.webSocket(paste.url)).rejects.toThrow(/403/);
  expect([messages, paste.requests.length]).toEqual([["before"], 2]);
});

it("keeps a label through a crash and for a new token, until an operator clears it", async () => {
  const { session, request } = agentOn(proxy, "HTTP/1.1");
  await request(crm.url);
  await proxy.restart("SIGKILL");
  const agent = agentOn(proxy, "HTTP/1.1", { session });
  expect([await tryToPaste(agent), pasted]).toEqual(["label_denied", ""]);
  const listed = jsonLines(await proxy.stdoutOf("sessions", "list", "--json"));
  expect(listed.find(({ id }) => id === session)).toMatchObject({ agent: "coder", labels: ["private"] });

  // Left open, it would go on feeding a session that no longer has the label.
  const feed = text(await agent.client.open(`${crm.url}/feed`)).catch(() => "cut");
  await proxy.stdoutOf("sessions", "clear", session);
  expect([await tryToPaste(agent), pasted]).toEqual([undefined, "notes"]);
  expect(await feed).toBe("cut");
});

it("reaches the same verdicts offline", async () => {
  const explain = ["POST", paste.url, "--agent", "coder", "--label", "private"];
  await expectOfflineAgreement(proxy, paste, explain, { code: "label_denied", rule: "paste" });
});
