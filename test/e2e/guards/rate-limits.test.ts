import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { startOrigin, startProxy } from "../../support/index.ts";
import { startScriptedOrigin } from "../../support/scripted.ts";
import { agentOn, expectOfflineAgreement, WIRES } from "../../support/wires.ts";

const api = await startScriptedOrigin();
const front = await startOrigin((_req, res) => res.writeHead(307, { location: `${api.url}/hop` }).end(), {
  host: "front.test",
});
const hourly = (requests) => ({ limit: { requests, per: "1h" } });
const proxy = await startProxy({
  rules: {
    agents: { a: {}, b: {} },
    rules: [
      api.rule({ paths: ["/brief"], limit: { requests: 1, per: "1s" } }),
      api.rule({ paths: ["/hop"], ...hourly(1) }),
      api.rule({ id: "hourly", ...hourly(3) }),
      front.rule({ redirects: { origins: [api.url], addresses: ["127.0.0.1"] } }),
    ],
  },
});

describe.each(WIRES)("over %s", (wire) => {
  const newSession = () => agentOn(proxy, wire, { agent: wire === "HTTP/2" ? "a" : "b" });

  it("lets exactly the limit through, for all of an agent's sessions at once", async () => {
    const answers = await Promise.all(Array.from({ length: 8 }, () => newSession().request(api.url, { body: "x" })));
    const refused = answers.filter(({ code }) => code === "rate_limited");
    expect([refused.length, refused[0].status, api.requests.length]).toEqual([5, 429, 3]);
    expect(Number(refused[0].headers["retry-after"])).toBeGreaterThan(3500);
  });

  it("counts a redirect that leads to the rule", async () => {
    const agent = newSession();
    const codes = [];
    for (const url of [front.url, front.url, `${api.url}/hop`]) codes.push((await agent.request(url)).code);
    expect([codes, api.lines()]).toEqual([[undefined, "rate_limited", "rate_limited"], ["GET /hop"]]);
  });
});

it("lets in an agent that has waited for Retry-After", async () => {
  const send = () => proxy.request(`${api.url}/brief`);
  const refused = (await Promise.all([send(), send(), send()])).find(({ code }) => code);
  await sleep(refused.headers["retry-after"] * 1000);
  expect((await send()).text).toBe("ok");
});

it("keeps its counts through a restart", async () => {
  await proxy.restart();
  expect([(await proxy.request(api.url)).code, api.requests]).toEqual(["rate_limited", []]);
});

it("counts nothing offline", () =>
  expectOfflineAgreement(proxy, api, ["POST", api.url, "--agent", "a"], { rule: "hourly" }));
