import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { talk } from "../support/index.ts";
import { head } from "../support/scripted.ts";
import { eventually, figure, repeat, size, startBusyOrigin, startWatched, trial } from "./trial.ts";

// This process and the proxy each need a descriptor for every tunnel: see `ulimit -Hn`.
trial("keeps idle tunnels of three agents usable, within 1 GiB", 15, async () => {
  const api = await startBusyOrigin();
  const agents = { one: {}, two: {}, three: {} };
  const proxy = await startWatched({ rules: { agents, rules: [api.rule()] } });
  const clients = Object.keys(agents).map((agent) => proxy.client({ agent }));
  const [count, atRest, before] = [size(60, 10_000), proxy.sockets(), proxy.resident()];
  const tunnels = [];
  const use = async (index) => {
    tunnels[index] ??= await clients[index % clients.length].tunnel(api.url);
    return (await talk(tunnels[index], head("GET /", `Host: ${api.authority}`), /\r\n\r\nok/)).split(" ")[1];
  };

  expect(await repeat(count, 16, use)).toEqual({ 200: count });
  // At full size, longer than limits.handshakeTimeout.
  await sleep(size(100, 40_000));
  figure("idle tunnels", count);
  figure("KiB for each", ((proxy.resident() - before) * 1024) / count);
  expect(await repeat(count, 16, use)).toEqual({ 200: count });
  figure("peak MiB", proxy.peak(), 1024);

  for (const client of clients) client.close();
  api.close();
  await eventually(proxy.sockets).toBe(atRest);
});
