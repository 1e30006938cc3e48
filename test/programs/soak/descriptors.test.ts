import { expect } from "vitest";
import { WebSocketServer } from "ws";
import { eventually, figure, repeat, size, startBusyOrigin, startWatched, trial } from "../../soak/trial.ts";
import { webSocketHandshake } from "../../soak/wire.ts";
import { talk } from "../../support/index.ts";
import { head, REFUSAL_END } from "../../support/scripted.ts";
import { command } from "./namespaces.ts";

trial("refuses what it has no descriptor for, and serves everything again once it has", 10, async () => {
  const api = await startBusyOrigin((_req, res) => res.writeHead(200, { connection: "close" }).end());
  new WebSocketServer({ server: api.server }).on("connection", (socket) => socket.on("error", () => {}));
  const rules = [
    api.rule({ paths: ["/graphql"], graphql: { operations: ["query"] } }),
    api.rule({ paths: ["/private"], labels: { add: ["private"] } }),
    api.rule(),
  ];
  const proxy = await startWatched({ rules: { rules } });
  await proxy.admin("/readyz");
  const [atRest, limit] = [proxy.sockets(), proxy.descriptors() + size(30, 1000)];
  await command("prlimit", "--pid", `${proxy.child.pid}`, `--nofile=${limit}`);
  const query = JSON.stringify({ query: "{ a }" });
  const json = ["Content-Type: application/json", `Content-Length: ${query.length}`];
  // Some of these are the first of their kind, and so may load code.
  const requests = [
    [200, head("GET /", `Host: ${api.authority}`)],
    [200, head("GET /private", `Host: ${api.authority}`)],
    [200, head("POST /graphql", `Host: ${api.authority}`, ...json) + query],
    [101, webSocketHandshake(api.url)],
  ];
  const statusOf = async (tunnel, request) => Number((await talk(tunnel, request, /\r\n\r\n/)).split(" ")[1]);

  const rounds = size(1, 30);
  for (let round = 0; round < rounds; round++) {
    const client = proxy.client({ session: `round-${round}` });
    const tunnels = await Promise.all(requests.map(() => client.tunnel(api.url)));
    const plain = await client.tunnel(api.url);
    const hold = () =>
      client.tunnel(api.url, { tls: false }).then(
        () => "held",
        () => "dropped",
      );
    expect(Object.keys(await repeat(limit, 1, hold))).toEqual(["held", "dropped"]);

    const served = api.served;
    expect(await talk(plain, requests[0][1], REFUSAL_END)).toContain("overloaded");
    for (const [index, [, request]] of requests.entries()) {
      await repeat(2, 1, hold);
      expect(await statusOf(tunnels[index], request)).toBeGreaterThanOrEqual(400);
    }
    expect(api.served).toBe(served);

    client.close();
    await eventually(proxy.sockets).toBeLessThanOrEqual(atRest);
    for (const [status, request] of requests)
      expect(await statusOf(await client.tunnel(api.url), request)).toBe(status);
    expect((await proxy.admin("/readyz")).status).toBe(200);
    client.close();
    await eventually(proxy.sockets).toBeLessThanOrEqual(atRest);
  }
  figure("times run out", rounds);
  expect(await proxy.kill("SIGTERM")).toBe(0);
  await proxy.stdoutOf("audit", "verify");
});
