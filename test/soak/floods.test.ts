import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { talk } from "../support/index.ts";
import { auditText, head } from "../support/scripted.ts";
import {
  besideBystander,
  eventually,
  figure,
  keepDoing,
  outcomeOf,
  repeat,
  size,
  startBusyOrigin,
  startCalmOrigin,
  startWatched,
  times,
  trial,
} from "./trial.ts";
import { clientHello } from "./wire.ts";

async function stage({ origin = startBusyOrigin(), limits = {} } = {}) {
  const api = await origin;
  const calm = await startCalmOrigin();
  const rules = { agents: { flooder: {}, bystander: {} }, limits, rules: [api.rule(), calm.rule()] };
  const proxy = await startWatched({ rules });
  return { api, proxy, beside: (trouble) => besideBystander(proxy, () => calm.url, trouble) };
}

const FLOODS = {
  refusals: { code: "no_rule", path: "/", count: size(1000, 200_000) },
  "refusals with huge URLs": { code: "no_rule", path: `/${"a/".repeat(15_000)}`, count: size(200, 20_000) },
  "bad logins": { code: "proxy_auth_required", path: "/", count: size(1000, 200_000), token: "pst1.wrong" },
};

for (const [name, { code, path, count, token }] of Object.entries(FLOODS)) {
  trial(`counts every one of a flood of ${name}, in little space`, 10, async () => {
    const { proxy, beside } = await stage();
    const flooder = proxy.client({ token });
    const start = performance.now();
    await beside(async () => {
      const ask = () => outcomeOf(flooder.request(`http://refused.test${path}`));
      expect(await repeat(count, 32, ask)).toEqual({ [code]: count });
    });
    const seconds = Math.ceil((performance.now() - start) / 1000);
    figure("refusals a second", count / seconds);
    figure("peak MiB", proxy.peak(), 512);
    await proxy.kill("SIGTERM");
    const log = auditText(proxy);
    const lines = log.split("\n").filter((line) => line.includes(`"code":"${code}"`));
    expect(lines.reduce((sum, line) => sum + (JSON.parse(line).refusals?.count ?? 1), 0)).toBe(count);
    expect(proxy.dns.queries).toEqual([]);
    figure("log KiB a second", log.length / 1024 / seconds, 512);
  });
}

trial("drops connections that pipeline without end, logged in or not", 10, async () => {
  const { api, proxy, beside } = await stage({ origin: startBusyOrigin(() => {}) });
  const atRest = proxy.sockets();
  const [flooder, stranger] = [proxy.client(), proxy.client({ token: null })];
  const floods = [
    [() => stranger.socket(), head("GET /")],
    [() => flooder.tunnel("http://refused.test"), head("GET /")],
    [() => flooder.tunnel(api.url), head("GET /")],
  ];
  const count = size(6, 600);
  await beside(() =>
    repeat(count, 30, async (index) => {
      const [connect, request] = floods[index % floods.length];
      // It reads nothing, so the answers pile up.
      const socket = (await connect()).pause();
      for (let i = 0; i < 1000 && !socket.destroyed; i++) {
        await Promise.race([
          new Promise((done) => socket.write(request.repeat(3000), done)),
          sleep(20_000, 0, { ref: false }),
        ]);
        await sleep(10);
      }
      expect(socket.destroyed).toBe(true);
    }),
  );
  await eventually(proxy.openExchanges).toBe(0);
  await eventually(proxy.sockets).toBeLessThanOrEqual(atRest + 2);
  figure("connections", count);
  figure("peak MiB", proxy.peak(), 512);

  // As deep as apt goes.
  const polite = await flooder.tunnel("http://refused.test");
  const answers = await talk(polite, head("GET /").repeat(9) + head("GET /", "Connection: close"));
  expect(answers.match(/HTTP\/1.1 403/g)).toHaveLength(10);
});

trial("lets an agent in while another at its address holds connections that never log in", 5, async () => {
  const room = size(16, 256);
  const { proxy, beside } = await stage({ limits: { anonymousConnections: room } });
  const stranger = proxy.client({ token: null });
  const atRest = proxy.sockets();
  await beside(async (askNow) => {
    for (let wave = 0; wave < size(3, 40); wave++) {
      await repeat(room / 2, 1, async () => (await stranger.socket()).resume().write("GET http://slow.test/ HT"));
      await askNow();
    }
  });
  await eventually(proxy.sockets).toBeLessThanOrEqual(atRest + room + 2);
});

trial("serves others while an agent starts all its TLS handshakes at once, each for a new name", 5, async () => {
  const { proxy, beside } = await stage();
  const flooder = proxy.client();
  const count = size(50, 4000);
  const hello = await clientHello();
  const tunnels = [];
  await repeat(count, 16, async (index) =>
    tunnels.push(await flooder.tunnel(`https://n${index}.test`, { tls: false })),
  );
  await beside(async (askNow) => {
    const answers = tunnels.map((socket) => talk(socket, hello, /./s));
    await askNow();
    expect(new Set((await Promise.all(answers)).map((answer) => answer[0]))).toEqual(new Set(["\x16"]));
  });
  figure("handshakes", count);
  figure("peak MiB", proxy.peak(), 1024);
});

trial("lets another in while an agent keeps many connections busy", 5, async () => {
  const [count, seconds] = [size(16, 1000), size(1, 20)];
  // This thread will be too busy to accept the proxy's connections in time, and opens all its own before any logs in.
  const { api, proxy, beside } = await stage({
    origin: startCalmOrigin(),
    limits: { anonymousConnections: 2 * count },
  });
  const flooder = proxy.client();
  const outcomes = new Set();
  await beside(async () => {
    const stop = keepDoing(count, async () => outcomes.add(await outcomeOf(flooder.request(api.url))));
    await sleep(seconds * 1000);
    await stop();
  });
  expect([...outcomes]).toEqual([200]);
  figure("busy connections", count);
  figure("peak MiB", proxy.peak(), 1024);
});

trial("holds back an origin whose agent does not read, and an agent whose origin does not", 5, async () => {
  const piece = Buffer.alloc(65_536);
  const streams = [];
  const pour = (stream) => {
    const state = { written: 0 };
    const more = () => {
      while (state.written < 2 ** 28) {
        state.written += piece.length;
        if (!stream.write(piece)) break;
      }
    };
    streams.push(state);
    stream.on("drain", more).on("error", () => {});
    more();
  };
  const { api, proxy, beside } = await stage({
    origin: startBusyOrigin((req, res) => req.method === "GET" && pour(res)),
  });
  const flooder = proxy.client();
  const count = size(2, 100);
  const poured = () => streams.reduce((sum, { written }) => sum + written, 0);
  await beside(async () => {
    times(count, () => pour(flooder.start(api.url, { method: "POST" })));
    await Promise.all(times(count, async () => (await flooder.open(api.url)).on("error", () => {})));
    for (let before = -1; before !== poured(); await sleep(500)) before = poured();
  });
  // What the kernel's buffers hold, and far from all that there is.
  expect(Math.max(...streams.map(({ written }) => written))).toBeLessThan(2 ** 27);
  figure("stalled streams", streams.length);
  figure("peak MiB", proxy.peak(), 512);
});
