import { expect, it } from "vitest";
import { startProxy, until } from "../support/index.ts";
import { startScriptedOrigin } from "../support/scripted.ts";

const api = await startScriptedOrigin();

it("has logged all that the origin saw after kill -9 under load, in a log that verifies and replays", async () => {
  const proxy = await startProxy({ rules: [api.rule()] });
  const load = Array.from({ length: 16 }, async (_, client) => {
    for (let i = 0; i < 1000; i++) await proxy.request(`${api.url}/${client}/${i}`);
  });
  const ended = Promise.allSettled(load);
  await until(() => api.requests.length > 200);
  await proxy.kill();
  await ended;
  await proxy.start();
  const urls = new Set((await proxy.exchanges()).map(({ url }) => url));
  expect(api.requests.filter(({ url }) => !urls.has(api.url + url))).toEqual([]);
  for (const command of ["verify", "replay"]) expect((await proxy.cli("audit", command)).status).toBe(0);
});

it("keeps its rules when new ones are invalid, and applies a changed file inside an open tunnel", async () => {
  const proxy = await startProxy({ rules: [api.rule()] });
  expect(await proxy.reload([{ orign: api.url }])).toBe(false);
  await proxy.request(`${api.url}/kept`);
  proxy.writeRules([api.rule({ paths: ["/kept"] })]);
  await until(() => proxy.log.some(({ msg }) => msg === "rules reloaded"));
  expect([(await proxy.request(api.url)).code, api.lines()]).toEqual(["no_rule", ["GET /kept"]]);
});

it("lets an open request finish after SIGTERM", async () => {
  const proxy = await startProxy({ rules: [api.rule()] });
  api.handle = (_req, res) => until(() => proxy.output.includes("draining")).then(() => res.end("late"));
  const answer = proxy.request(api.url);
  await until(() => api.requests.length === 1);
  expect([await proxy.kill("SIGTERM"), (await answer).text]).toEqual([0, "late"]);
});
