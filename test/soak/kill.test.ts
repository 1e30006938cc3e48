import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { until } from "../support/index.ts";
import {
  exchangesOf,
  figure,
  keepDoing,
  outcomeOf,
  randomNumbers,
  size,
  startBusyOrigin,
  startWatched,
  trial,
} from "./trial.ts";

const LIMIT = 20;

for (const workers of [1, 2]) {
  trial(`loses no record, label, cookie or count to kill -9, with --workers ${workers}`, 20, async () => {
    const seen = new Set();
    let limited = 0;
    const api = await startBusyOrigin((req, res) => {
      seen.add(api.url + req.url);
      if (req.url.startsWith("/limited")) limited++;
      const [, name, value] = /^\/cookie\/(\w+)\/(\d+)/.exec(req.url) ?? [];
      res.writeHead(200, name ? { "set-cookie": `${name}=${value}; Path=/; Max-Age=86400` } : {});
      res.end(req.headers.cookie);
    });
    const rules = {
      credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
      rules: [
        api.rule({ paths: ["/limited/**"], limit: { requests: LIMIT, per: "24h" } }),
        api.rule({ paths: ["/counted/**"], limit: { requests: 10_000, per: "1s" } }),
        api.rule({ paths: ["/private/**"], labels: { add: ["private"] } }),
        api.rule({ paths: ["/public"], labels: { refuse: ["private"] } }),
        api.rule({ credential: "key" }),
      ],
    };
    const proxy = await startWatched({
      rules,
      env: { KEY: "the-key-of-this-trial" },
      args: ["--workers", `${workers}`],
    });
    const labelled = [];
    const cookies = {};
    let [serial, unanswered] = [0, 0];

    const kills = randomNumbers(size(2, 100), 999);
    for (const [round, moment] of kills.entries()) {
      const ask = (client, path) => outcomeOf(client.request(`${api.url}${path}/${++serial}`));
      const clients = new Set();
      const stops = ["a", "b", "c", "d"].map((name) =>
        keepDoing(1, async (index) => {
          const session = `${name}-${round}-${index}`;
          const client = proxy.client({ session });
          clients.add(client);
          if ((await ask(client, "/private")) === 200) labelled.push(session);
          for (let i = 0; i < 8; i++) {
            const value = serial + 1;
            if ((await ask(client, `/cookie/${name}`)) === 200) cookies[name] = value;
            if ((await ask(client, i === 0 ? "/limited" : "/counted")) === "broken") break;
          }
          client.close();
          clients.delete(client);
        }),
      );
      const before = seen.size;
      await until(() => seen.size > before + 50);
      await sleep(moment / 2);
      // Every other time the primary lives on, and replaces a worker under load.
      const victim = workers > 1 && round % 2 === 0 && (await until(() => liveWorkers(proxy)[0]));
      if (victim) {
        process.kill(victim, "SIGKILL");
        await until(() => liveWorkers(proxy).filter((pid) => pid !== victim).length === workers);
      } else {
        for (const pid of liveWorkers(proxy)) process.kill(pid, "SIGKILL");
        await proxy.kill();
      }
      // A connection that is neither served nor closed would hang the trial.
      const giveUp = setInterval(() => {
        unanswered += clients.size;
        for (const client of clients) client.close();
      }, 5000);
      await Promise.all(stops.map((stop) => stop())).finally(() => clearInterval(giveUp));
      if (!victim) {
        proxy.log.length = 0;
        await proxy.start();
      }

      const jar = new URLSearchParams((await proxy.request(`${api.url}/jar/${round}`)).text.replaceAll("; ", "&"));
      for (const [name, value] of Object.entries(cookies)) expect(Number(jar.get(name))).toBeGreaterThanOrEqual(value);
      for (const session of labelled.splice(0)) {
        const client = proxy.client({ session });
        expect(await outcomeOf(client.request(`${api.url}/public`))).toBe("label_denied");
        client.close();
      }
    }

    expect(await proxy.kill("SIGTERM")).toBe(0);
    expect(Object.keys(cookies)).toHaveLength(4);
    expect(limited).toBeLessThanOrEqual(LIMIT);
    figure("kills", kills.length);
    figure("connections left unanswered", unanswered, 0);
    figure("requests that the origin saw", seen.size);
    for await (const { url } of exchangesOf(proxy)) seen.delete(url);
    figure("of those, missing from the log", seen.size);
    expect([...seen].slice(0, 10)).toEqual([]);
    for (const command of ["verify", "replay"]) await proxy.stdoutOf("audit", command);
  });
}

/** Those that have written a checkpoint, and are still the proxy's children. */
function liveWorkers(proxy) {
  const { pid } = proxy.child;
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").map(Number);
  return children.filter((child) => proxy.log.some((line) => line.pid === child && line.msg === "audit checkpoint"));
}
