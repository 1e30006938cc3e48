import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { ORIGIN_CA, requestHttp2, startOrigin, startProxy, talk, until } from "../support/index.ts";
import { head, REFUSAL_END, startScriptedOrigin } from "../support/scripted.ts";
import { agentOn, echoWebSockets, WIRES } from "../support/wires.ts";

const FIXED = "a-fixed-token-of-some-length";
const api = await startScriptedOrigin();
echoWebSockets(api);
const pinned = await startOrigin(undefined, { host: "pinned.test" });
const rulesFrom = (from) => ({
  agents: { coder: {}, ci: { token: { env: "FIXED" } }, builder: { from } },
  rules: [
    ...["ci", "builder"].map((agent) => api.rule({ agents: [agent], paths: [`/${agent}`] })),
    api.rule({ agents: ["coder"] }),
    pinned.rule({ intercept: false }),
  ],
});
const proxy = await startProxy({ rules: rulesFrom(["127.0.0.2"]), env: { FIXED } });

const codeFor = async (token, path) =>
  (await proxy.client({ token }).request(api.url + path, { via: "absolute" })).code;

it("refuses a token that expired inside its open tunnels, and closes its WebSocket", async () => {
  const agent = agentOn(proxy, "HTTP/1.1", { ttl: 2500 });
  const expiry = sleep(2510);
  const { tunnel, http2 } = agent.client;
  const [socket, session, ws] = await Promise.all([tunnel(api.url), http2(api.url), agent.webSocket(`${api.url}/ws`)]);
  await Promise.all([expiry, once(ws, "close")]);
  expect(await talk(socket, head("GET /", `Host: ${api.authority}`), REFUSAL_END)).toMatch(/^HTTP\/1.1 407/);
  expect([(await requestHttp2(session)).code, api.lines()]).toEqual(["proxy_auth_required", ["GET /ws"]]);
});

it("takes a fixed token for its own agent, whatever user name comes with it", async () => {
  const codes = [await codeFor(FIXED, "/ci"), await codeFor(FIXED, "/coder"), await codeFor(`${FIXED}x`, "/ci")];
  expect([codes, api.lines()]).toEqual([[undefined, "no_rule", "proxy_auth_required"], ["GET /ci"]]);
});

it("knows an agent by its address only in its range, and only if it shows no token", async () => {
  expect(await codeFor(null, "/builder")).toBe("proxy_auth_required");
  await proxy.reload(rulesFrom(["127.0.0.1"]));
  const codes = await Promise.all([null, FIXED, "wrong"].map((token) => codeFor(token, "/builder")));
  expect([codes, api.lines()]).toEqual([[undefined, "no_rule", "proxy_auth_required"], ["GET /builder"]]);
});

it("shuts out a revoked agent's fixed token until that is lifted", async () => {
  await proxy.stdoutOf("revoke", "--agent", "ci");
  expect([await codeFor(FIXED, "/ci"), api.requests]).toEqual(["proxy_auth_required", []]);
  await proxy.stdoutOf("revoke", "--agent", "ci", "--lift");
  expect([await codeFor(FIXED, "/ci"), api.lines()]).toEqual([undefined, ["GET /ci"]]);
});

it("revokes while the rules file is invalid", async () => {
  const broken = await startProxy({ rules: [api.rule()] });
  const client = broken.client({ session: "stolen" });
  broken.write({ "rules.yaml": "version: 1\nbogus: 1\n" });
  const { status, stderr } = await broken.cli("revoke", "--session", "stolen");
  expect([status, stderr]).toEqual([2, expect.stringMatching(/holds only for the proxies on .*bogus/s)]);
  expect([(await client.request(api.url)).code, api.requests]).toEqual(["proxy_auth_required", []]);
});

it("ends a revoked session's streams, WebSocket and tunnel and no other's, and remembers through a crash", async () => {
  const feeds = [];
  api.handle = (req, res) => (req.url === "/feed" ? feeds.push(res) && res.write("first") : res.end("ok"));
  const agents = WIRES.map((wire) => agentOn(proxy, wire, { session: "stolen" }));
  const streams = agents.map((agent) => agent.request(`${api.url}/feed`).catch(() => "cut"));
  const bystander = agentOn(proxy, "HTTP/1.1").request(`${api.url}/feed`);
  const ws = await agents[0].webSocket(`${api.url}/ws`);
  const tunnel = (await agents[0].client.tunnel(pinned.url, { ca: ORIGIN_CA })).resume();
  const closed = [ws, tunnel].map((it) => new Promise((resolve) => it.on("close", resolve)));
  await until(() => feeds.length === 3);

  await proxy.stdoutOf("revoke", "--session", "stolen");
  await Promise.all(closed);
  expect(await Promise.all(streams)).toEqual(["cut", "cut"]);
  await until(() => pinned.sockets.size === 0 && feeds.filter((res) => res.destroyed).length === 2);
  for (const res of feeds) res.end(", last");
  expect((await bystander).text).toBe("first, last");

  await proxy.restart("SIGKILL");
  api.requests.length = 0;
  const codes = [await codeFor(proxy.token({ session: "stolen" }), "/a"), await codeFor(proxy.token(), "/b")];
  expect([codes, api.lines()]).toEqual([["proxy_auth_required", undefined], ["GET /b"]]);
});
