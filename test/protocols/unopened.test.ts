import { once } from "node:events";
import { expect, it } from "vitest";
import { ORIGIN_CA, startOrigin, startProxy, talk, until } from "../support/index.ts";

const pinned = await startOrigin((_req, res, seen) => res.end(`${seen.body.length} bytes`), { host: "pinned.test" });
const unadmitted = await startOrigin(undefined, { host: "unadmitted.test" });
const proxy = await startProxy({
  rules: [pinned.rule({ intercept: false }), { origin: unadmitted.url, intercept: false }],
});

const tunnel = (origin, options) => proxy.client().tunnel(origin.url, { ca: ORIGIN_CA, ...options });

it("lets the agent see the origin's own certificate, and changes nothing", async () => {
  const head = `POST / HTTP/1.1\r\nHost: ${pinned.authority}\r\nAuthorization: mine\r\nContent-Length: 3000000\r\n\r\n`;
  expect(await talk(await tunnel(pinned), head + "x".repeat(3e6), /bytes/)).toMatch(/3000000 bytes$/);
  expect(pinned.requests.map(({ headers }) => headers.authorization)).toEqual(["mine"]);
  expect(await proxy.exchanges()).toMatchObject([{ method: "CONNECT", verdict: "allow" }]);
});

it.each(["other.test", ""])("dials nothing for the TLS name %j", async (servername) => {
  const before = pinned.connections;
  await expect(tunnel(pinned, { servername })).rejects.toThrow(/access denied/);
  expect(pinned.connections).toBe(before);
});

it("dials no address that the rule does not admit", async () => {
  await expect(tunnel(unadmitted)).rejects.toThrow(/access denied/);
  expect(unadmitted.connections).toBe(0);
});

it("relays nothing that is not TLS", async () => {
  const before = pinned.connections;
  const socket = await tunnel(pinned, { tls: false });
  expect(await talk(socket, `GET / HTTP/1.1\r\nHost: ${pinned.authority}\r\n\r\n`, /no_rule/)).toMatch(
    /^HTTP\/1.1 403/,
  );
  expect(pinned.connections).toBe(before);
});

it("closes a tunnel whose rule is removed", async () => {
  const socket = (await tunnel(pinned)).resume();
  const closed = once(socket, "close").catch(() => {});
  await proxy.reload([]);
  await closed;
  await until(() => pinned.sockets.size === 0);
});
