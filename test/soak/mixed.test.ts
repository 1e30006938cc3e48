import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { WebSocketServer } from "ws";
import { ORIGIN_CA, requestHttp2, talk } from "../support/index.ts";
import { head } from "../support/scripted.ts";
import { eventually, figure, keepDoing, outcomeOf, size, startBusyOrigin, startWatched, trial } from "./trial.ts";
import { webSocketHandshake } from "./wire.ts";

const SAMPLES = 40;
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

trial("keeps memory and descriptors flat under a mixed load", 30, async () => {
  const large = Buffer.alloc(2 ** 20, "a line of text\n");
  const answer = (req, res) => {
    if (req.url === "/endless") return res.write("piece\n");
    if (req.url === "/redirect") return res.writeHead(302, { location: "/" }).end();
    if (req.url === "/cookie") res.setHeader("set-cookie", `visit=${api.served}`);
    req.resume().on("end", () => res.end(req.url === "/large" ? large : "ok"));
  };
  const api = await startBusyOrigin(answer);
  const two = await startBusyOrigin(answer, { host: "two.test", protocol: "h2" });
  const pinned = await startBusyOrigin(answer, { host: "pinned.test" });
  new WebSocketServer({ server: api.server }).on("connection", (socket) => socket.on("error", () => {}).send("piece"));
  const rules = {
    credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
    rules: [
      api.rule({ paths: ["/guarded"], labels: { add: ["seen"] }, limit: { requests: 10_000, per: "1s" } }),
      api.rule({ credential: "key", redirects: {} }),
      two.rule({ credential: "key" }),
      pinned.rule({ intercept: false }),
    ],
  };
  const proxy = await startWatched({ rules, env: { KEY: "the-key-of-this-trial" } });
  const [client, stranger, atRest] = [proxy.client(), proxy.client({ token: "wrong" }), proxy.sockets()];
  const session = await client.http2(two.url);
  const ask = (path, options = {}) => outcomeOf(client.request(api.url + path, options));
  const say = async (tunnel, request, end) => {
    const heard = await talk(tunnel, request, end);
    tunnel.destroy();
    return Number(heard.split(" ")[1]);
  };
  const kinds = [
    [200, () => ask("/")],
    [200, () => ask("/large")],
    [200, () => ask("/upload", { method: "POST", body: large })],
    [200, () => ask("/cookie")],
    [200, () => ask("/redirect")],
    [200, () => ask("/guarded")],
    [200, () => outcomeOf(requestHttp2(session, { ":method": "POST" }, "body"))],
    [200, async () => say(await client.tunnel(api.url), head("GET /endless", `Host: ${api.authority}`), /piece/)],
    [101, async () => say(await client.tunnel(api.url), webSocketHandshake(api.url), /piece/)],
    [
      200,
      async () => say(await client.tunnel(pinned.url, { ca: ORIGIN_CA }), head("GET /", "Host: pinned.test"), /ok$/),
    ],
    ["no_rule", () => outcomeOf(client.request("https://refused.test"))],
    ["proxy_auth_required", () => outcomeOf(stranger.request("http://refused.test"))],
  ];

  let done = 0;
  const wrong = new Set();
  const stop = keepDoing(8, async (index) => {
    const [expected, work] = kinds[index % kinds.length];
    const got = await work().catch(({ message }) => message);
    if (got !== expected) wrong.add(`${work}: ${got}`);
    done++;
  });
  const duration = size(1500, 20 * 60_000);
  const [memory, descriptors] = [[], []];
  while (memory.length < SAMPLES || done < kinds.length) {
    await sleep(duration / SAMPLES);
    memory.push(proxy.resident());
    descriptors.push(proxy.descriptors());
    if (memory.length % 10 === 5) expect(await proxy.reload()).toBe(true);
  }
  await stop();
  expect.soft([...wrong]).toEqual([]);

  figure("exchanges", done);
  // The first quarter is the warm-up.
  for (const [name, samples, slack] of [
    ["MiB", memory, 32],
    ["descriptors", descriptors, 16],
  ]) {
    const early = median(samples.slice(SAMPLES / 4, SAMPLES / 2));
    figure(`${name} in the second quarter`, early);
    figure(`${name} in the last quarter`, median(samples.slice(-SAMPLES / 4)), early * 1.1 + slack);
  }
  for (const part of [client, stranger, api, two, pinned]) part.close();
  await eventually(proxy.sockets).toBe(atRest);
});
