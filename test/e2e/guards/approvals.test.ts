import { createHash } from "node:crypto";
import { userInfo } from "node:os";
import { beforeEach, describe, expect, it } from "vitest";
import { startConsole } from "../../console/console.ts";
import { jsonLines, startOrigin, until } from "../../support/index.ts";
import { auditText, logged, startScriptedOrigin } from "../../support/scripted.ts";
import { KEY, keyedRules, startKeyedProxy } from "../../support/stage.ts";
import { agentOn, echoWebSockets, expectOfflineAgreement, WIRES } from "../../support/wires.ts";

const api = await startScriptedOrigin();
echoWebSockets(api);
const hook = await startScriptedOrigin({ host: "hook.test" });
const url = `${api.url}/deploy`;
const crm = await startOrigin((req, res) => res.writeHead(req.url === "/moved" ? 307 : 200, { location: url }).end(), {
  host: "crm.test",
});
const deploy = { id: "deploy", credential: "key", approve: true, labels: { refuse: ["private"] } };
const rulesWith = (rule = {}, more = {}) =>
  keyedRules(
    [
      api.rule({ ...deploy, ...rule }),
      crm.rule({ paths: ["/moved"], redirects: { origins: [api.url], addresses: ["127.0.0.1"] } }),
      crm.rule({ labels: { add: ["private"] } }),
    ],
    { credentials: { spare: { type: "none" } }, limits: { inspectedBody: "1KiB" }, ...more },
  );
const proxy = await startKeyedProxy([], {});
const panel = await startConsole([], proxy.env);
const operator = await panel.logIn();

beforeEach(() => proxy.reload(rulesWith()).then(() => {}));

const heldFor = async ({ session }) => (await operator("held")).requests.find((held) => held.session === session);

/** Sends a request, and waits until the operators can see it. */
async function hold(agent, options = { body: "v2" }) {
  const answer = agent.request(url, options);
  answer.catch(() => {});
  return { ...(await until(() => heldFor(agent))), answer };
}

it("shows a held request on the command line, sends it once when approved, and logs who did", async () => {
  const agent = agentOn(proxy, "HTTP/1.1");
  const sent = { "x-action": `Delete ${KEY}`, authorization: "Bearer mine" };
  const { id, answer } = await hold(agent, { body: "v2", headers: sent });
  const body = { preview: "v2", sha256: createHash("sha256").update("v2").digest("hex") };
  const [json, shown] = await Promise.all(
    [["--json"], []].map((flags) => proxy.stdoutOf("approvals", "list", ...flags)),
  );
  expect(shown).toMatch(/\n {2}> x-action: Delete .*\n {2}\| v2\n/s);
  for (const hidden of [KEY, "mine"]) expect(json + shown).not.toContain(hidden);
  const listed = jsonLines(json);
  expect(listed).toMatchObject([{ id, agent: "default", credential: "key", method: "POST", url, body }]);
  expect(api.connections).toBe(0);
  await proxy.stdoutOf("approvals", "approve", id, "--by", "on-call");
  expect((await answer).text).toBe("ok");

  const again = await hold(agent);
  const [stale] = await Promise.all([
    proxy.cli("approvals", "approve", id),
    proxy.stdoutOf("approvals", "deny", again.id),
  ]);
  expect([stale.status, (await again.answer).code]).toEqual([1, "approval_denied"]);
  expect(api.requests).toMatchObject([{ body: "v2", headers: { authorization: `Bearer ${KEY}` } }]);
  await until(() => auditText(proxy).includes(again.id));
  expect(await proxy.exchanges("--session", agent.session)).toMatchObject([
    { sent: true, approval: { verdict: "approved", by: "on-call" } },
    { sent: false, code: "approval_denied", approval: { verdict: "denied", by: userInfo().username } },
  ]);
});

describe.each(WIRES)("over %s", (wire) => {
  it("settles each of two like requests by itself, from the console", async () => {
    const [first, second] = await Promise.all([hold(agentOn(proxy, wire)), hold(agentOn(proxy, wire))]);
    await operator("approve", second.id);
    await operator("deny", first.id);
    expect([(await first.answer).code, (await second.answer).text]).toEqual(["approval_denied", "ok"]);
    expect(api.lines()).toEqual(["POST /deploy"]);
    expect(auditText(proxy)).toContain(`"id":"${second.id}","by":"${userInfo().username} (console)"`);
  });

  it("takes silence for a no", async () => {
    await proxy.reload(rulesWith({}, { approvals: { timeout: "100ms" } }));
    const answer = await agentOn(proxy, wire).request(url, { body: "v2" });
    expect([answer.code, api.requests]).toEqual(["approval_denied", []]);
    expect(await operator("approve", answer.json().id)).toHaveProperty("error");
  });

  it("withdraws the request of an agent that leaves", async () => {
    const agent = agentOn(proxy, wire);
    const { body, leave } = await agent.start(url);
    body.end("v2");
    const { id } = await until(() => heldFor(agent));
    leave();
    await until(async () => !(await heldFor(agent)));
    expect([await operator("approve", id), api.requests]).toEqual([{ error: expect.any(String) }, []]);
  });

  it("hands back a redirect that leads to the rule", async () => {
    const answer = await agentOn(proxy, wire).request(`${crm.url}/moved`, { body: "v2" });
    expect([answer.status, answer.headers.location, api.requests]).toEqual([307, url, []]);
  });

  it("does not hold a body that is too large to show", async () => {
    const answer = await agentOn(proxy, wire).request(url, { body: "x".repeat(1025) });
    expect([answer.code, api.requests]).toEqual(["body_uninspectable", []]);
  });
});

it("withdraws the request of an agent whose HTTP/2 connection closes", async () => {
  const agent = agentOn(proxy, "HTTP/2");
  await hold(agent);
  agent.client.close();
  await until(async () => !(await heldFor(agent)), 2000);
});

it.each([
  ["no longer match it", { methods: ["GET"] }, "no_rule"],
  ["give it another credential", { credential: "spare" }, "approval_denied"],
  ["now inspect its body", { graphql: {} }, "body_uninspectable"],
])("does not send an approved request if the rules %s", async (_what, change, code) => {
  const { id, answer } = await hold(agentOn(proxy, "HTTP/1.1"));
  await proxy.reload(rulesWith(change));
  await operator("approve", id);
  expect([(await answer).code, api.requests]).toEqual([code, []]);
});

it("checks an approved request's MCP session against a guard that came meanwhile", async () => {
  const { id, answer } = await hold(agentOn(proxy, "HTTP/1.1"), { headers: { "mcp-session-id": "unknown" } });
  await proxy.reload(rulesWith({ mcp: {} }));
  await operator("approve", id);
  expect([(await answer).code, api.requests]).toEqual(["session_not_found", []]);
});

it("counts approved requests against a limit that came meanwhile, and each only once", async () => {
  const early = await hold(agentOn(proxy, "HTTP/1.1"));
  await proxy.reload(rulesWith({ limit: { requests: 1, per: "1h" } }));
  const late = await hold(agentOn(proxy, "HTTP/1.1"));
  for (const { id } of [early, late]) await operator("approve", id);
  expect([(await early.answer).code, (await late.answer).text]).toEqual(["rate_limited", "ok"]);
  expect(api.requests).toHaveLength(1);
});

it("refuses a held request once its session gains a label", async () => {
  const agent = agentOn(proxy, "HTTP/1.1");
  const { id, answer } = await hold(agent);
  await agent.request(crm.url);
  await operator("approve", id);
  expect([(await answer).code, api.requests]).toEqual(["label_denied", []]);
});

it("holds a WebSocket's handshake, and withdraws it if the agent leaves", async () => {
  const [patient, hasty] = [agentOn(proxy, "HTTP/1.1"), agentOn(proxy, "HTTP/1.1")];
  const opening = patient.webSocket(url);
  hasty.webSocket(url).catch(() => {});
  const [{ id, method }] = await Promise.all([patient, hasty].map((agent) => until(() => heldFor(agent))));
  hasty.client.close();
  await until(async () => !(await heldFor(hasty)));
  expect([method, api.requests]).toEqual(["GET (as WebSocket)", []]);
  await operator("approve", id);
  await opening;
  expect(api.lines()).toEqual(["GET /deploy"]);
});

it("tells the webhook, with nothing that the agent wrote", async () => {
  await proxy.reload(rulesWith({}, { approvals: { webhook: { url: hook.url, addresses: ["127.0.0.1"] } } }));
  const { id } = await hold(agentOn(proxy, "HTTP/1.1"), { body: "smuggled" });
  const { body } = await until(() => hook.requests.find((seen) => seen.body));
  expect(JSON.parse(body)).toMatchObject({ id, agent: "default", rule: "deploy" });
  expect(body).not.toMatch(/smuggled|api\.test/);
});

it("checks the webhook's address like any other, and still holds the request", async () => {
  await proxy.reload(rulesWith({}, { approvals: { webhook: { url: `${hook.url}/unadmitted` } } }));
  const { id, answer } = await hold(agentOn(proxy, "HTTP/1.1"));
  expect(await logged(proxy, "/unadmitted")).toMatchObject({ parent: id, code: "address_denied", sent: false });
  await operator("approve", id);
  expect([(await answer).text, hook.requests]).toEqual(["ok", []]);
});

it("never dials the console, even for a rule that admits it", async () => {
  await proxy.reload([{ origin: panel.link.origin, addresses: ["127.0.0.1"] }]);
  const answer = await proxy.request(`${panel.link.origin}/api/held`, { headers: operator.headers });
  expect(answer.code).toBe("address_denied");
});

it("holds and sends nothing offline", async () => {
  const before = await operator("held");
  await expectOfflineAgreement(proxy, api, ["POST", url], { verdict: "allow", rule: "deploy" });
  expect(await operator("held")).toEqual(before);
});
