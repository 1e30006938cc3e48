import { expect, it } from "vitest";
import { startOrigin, startProxy } from "../support/index.ts";
import { logged, startMute, startScriptedOrigin } from "../support/scripted.ts";

// 127.0.0.1 stands for the address that a rule admits, and 127.0.0.2, where a decoy listens, for one that it does not.
const api = await startScriptedOrigin({ protocol: "http", named: false });
const decoy = await startMute("127.0.0.2", api.port);
const at = (name, path = "/") => `http://${name}.lab.test:${api.port}${path}`;
const rules = {
  dns: { hosts: { "fixed.lab.test": "127.0.0.2" } },
  rules: [
    { origin: at("*", ""), paths: ["/public"] },
    { origin: at("*", ""), paths: ["/wide"], addresses: ["127.0.0.0/8"] },
    { origin: at("*", ""), addresses: ["127.0.0.1"], redirects: {} },
    { origin: `http://127.0.0.2:${api.port}` },
  ],
};
const proxy = await startProxy({ rules });
const { answers, queries } = proxy.dns;
const lookups = (name) => queries.filter((query) => query.name === `${name}.lab.test` && query.type === "A").length;
const rebinding = (earlier) => (earlier === 0 ? "127.0.0.1" : "127.0.0.2");

it("dials the answer that it checked, and checks again for each new connection", async () => {
  answers["rebind.lab.test"] = rebinding;
  api.handle = (_req, res) => res.setHeader("connection", "close").end("ok");
  expect([(await proxy.request(at("rebind"))).text, lookups("rebind")]).toEqual(["ok", 1]);
  expect([(await proxy.request(at("rebind"))).code, lookups("rebind")]).toEqual(["address_denied", 2]);
  expect([api.requests.length, decoy.sockets.length]).toEqual([1, 0]);
});

it("checks a name that changes its answer between the hops of a redirect", async () => {
  answers["hop.lab.test"] = rebinding;
  api.handle = (_req, res) => res.writeHead(302, { location: "/next", connection: "close" }).end();
  expect((await proxy.request(at("hop"))).code).toBe("address_denied");
  expect([api.lines(), decoy.sockets.length]).toEqual([["GET /"], 0]);
});

it.each([
  ["first", ["127.0.0.2", "127.0.0.1"]],
  ["last", ["127.0.0.1", "127.0.0.2"]],
  ["mapped", ["127.0.0.1", "::ffff:127.0.0.2"]],
])("refuses a name with one answer that is not admitted (%s), and tells only the log which", async (name, found) => {
  answers[`${name}.lab.test`] = found;
  const before = api.connections;
  const answer = await proxy.request(at(name));
  expect([answer.code, api.connections - before, decoy.sockets.length]).toEqual(["address_denied", 0, 0]);
  expect(answer.text).not.toContain("127.");
  expect(await logged(proxy, answer.json().id)).toMatchObject({
    sent: false,
    reason: expect.stringContaining("127.0.0.2"),
  });
});

it.each(["fixed.lab.test", "127.0.0.2", "2130706434", "0x7f.0.0.2", "0177.0.0.2"])(
  "checks %s too, with no lookup",
  async (host) => {
    const before = queries.length;
    expect((await proxy.request(`http://${host}:${api.port}/`)).code).toBe("address_denied");
    expect([queries.length - before, decoy.sockets.length]).toEqual([0, 0]);
  },
);

it("reuses a connection with no lookup, but not for a rule that does not admit its address", async () => {
  answers["pooled.lab.test"] = "127.0.0.1";
  for (const path of ["/a", "/wide"]) await proxy.request(at("pooled", path));
  expect([lookups("pooled"), new Set(api.requests.map((seen) => seen.connection)).size]).toEqual([1, 1]);
  expect((await proxy.request(at("pooled", "/public"))).code).toBe("address_denied");
  expect(api.lines()).toEqual(["GET /a", "GET /wide"]);
});

it("tries the other checked addresses when the first is down", async () => {
  (await startMute("127.0.0.3", api.port)).close();
  answers["raced.lab.test"] = ["127.0.0.3", "127.0.0.1"];
  expect([(await proxy.request(at("raced", "/wide"))).text, api.lines()]).toEqual(["ok", ["GET /wide"]]);
});

it("serves IP literals, which have no TLS name", async () => {
  const origins = await Promise.all(
    ["127.0.0.1", "::1"].map((host) => startOrigin(undefined, { host, address: host })),
  );
  await proxy.reload({ ...rules, rules: [...rules.rules, ...origins.map((origin) => origin.rule())] });
  for (const { url, requests, authority } of origins) {
    expect((await proxy.request(url)).text).toBe("ok");
    expect(requests.map(({ headers }) => headers.host)).toEqual([authority]);
  }
});

it("never dials its own listener", async () => {
  await proxy.reload({ ...rules, rules: [...rules.rules, { origin: proxy.url, addresses: ["127.0.0.1"] }] });
  expect((await proxy.request(proxy.url)).code).toBe("address_denied");
});
