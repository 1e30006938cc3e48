import { expect, it } from "vitest";
import { createResolver } from "../../src/egress/resolver.ts";
import { startDns } from "../support/dns.ts";

it("waits for a server that has been quick and then falls silent for over two seconds", async () => {
  let silentUntil = 0;
  const answer = () => (performance.now() < silentUntil ? null : "127.0.0.1");
  const dns = await startDns(new Proxy({}, { get: () => answer }));
  const resolve = createResolver([dns.server]);
  for (let i = 0; i < 20; i++) await resolve(`quick-${i}.test`, "agent");
  silentUntil = performance.now() + 2100;
  expect(await resolve("slow.test", "agent")).toEqual(["127.0.0.1"]);
});
