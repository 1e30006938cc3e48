import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { requestHttp2, until } from "../support/index.ts";
import {
  figure,
  keepDoing,
  randomNumbers,
  repeat,
  size,
  startBusyOrigin,
  startWatched,
  times,
  trial,
} from "./trial.ts";

// Any size but the short one has a hundred.
const RECORDS = Math.min(100, size(10, 100_000));
const secretOf = (record, generation) => `secret-of-r${record}-g${generation}-end`;

for (const [workers, count] of [
  [1, size(600, 1_000_000)],
  [2, size(300, 100_000)],
]) {
  trial(
    `fails no request and mixes no identity while rules and secrets change, with --workers ${workers}`,
    60,
    async () => {
      const owners = new WeakMap();
      const identities = new Set();
      const mixed = [];
      let withCookie = 0;
      // The path says which record was asked for. A cookie and a connection each belong to one generation of it.
      const check = (req, res) => {
        const { authorization = "", cookie } = req.headers;
        const [, identity, record] = /^Bearer secret-of-(r(\d+)-g\d+)-end$/.exec(authorization) ?? [];
        const connection = req.stream?.session ?? req.socket;
        const owner = owners.get(connection) ?? identity;
        owners.set(connection, owner);
        identities.add(identity);
        if (cookie) withCookie++;
        const isOne = req.url === `/${record}` && owner === identity && (!cookie || cookie === `who=${identity}`);
        if (!isOne && mixed.length < 10) mixed.push({ url: req.url, authorization, cookie, owner });
        res.writeHead(200, cookie ? {} : { "set-cookie": `who=${identity}` }).end(record);
      };
      const origins = [
        await startBusyOrigin(check),
        await startBusyOrigin(check, { host: "two.test", protocol: "h2" }),
      ];
      const names = times(RECORDS, (record) => `r${record}`);
      const rules = {
        admin: "127.0.0.1:0",
        credentials: Object.fromEntries(names.map((name) => [name, { type: "bearer", secret: { file: name } }])),
        rules: origins.map((origin, index) => origin.rule({ id: `edition-of-${index}`, credential: names })),
      };
      const files = Object.fromEntries(names.map((name, record) => [name, secretOf(record, 0)]));
      const proxy = await startWatched({ rules, files, args: ["--workers", `${workers}`] });
      const session = await proxy.usualClient.http2(origins[1].url);

      const picks = randomNumbers(9973, RECORDS - 1);
      const text = readFileSync(proxy.rulesFile, "utf8");
      const replace = (name, content) => {
        proxy.write({ next: content });
        renameSync(join(proxy.folder, "next"), join(proxy.folder, name));
      };
      let rotations = 0;
      const start = performance.now();
      const stop = keepDoing(1, async () => {
        const record = picks[++rotations % picks.length];
        replace(names[record], secretOf(record, rotations));
        replace("rules.yaml", text.replaceAll("edition", `edition-${rotations}`));
        proxy.child.kill("SIGHUP");
        await sleep(100 - ((performance.now() - start) % 100));
      });
      const results = await repeat(count, 64, async (index) => {
        const record = picks[index % picks.length];
        const headers = { "postern-credential": names[record] };
        const { status, text } = await (index % 3 === 2
          ? requestHttp2(session, { ":path": `/${record}`, ...headers })
          : proxy.request(`${origins[index % 3].url}/${record}`, { headers }));
        return status === 200 && text === `${record}` ? "right" : `${status} ${text.replace(/"id".*/, "")}`;
      }).finally(stop);
      const seconds = (performance.now() - start) / 1000;

      expect([results, mixed]).toEqual([{ right: count }, []]);
      expect(origins[0].served + origins[1].served).toBe(count);
      expect(withCookie).toBeGreaterThan(0);
      figure("requests", count);
      figure("requests a second", count / seconds);
      const logged = (message) => proxy.log.filter(({ msg }) => msg === message).length;
      const reloads = await until(() => logged("rules reloaded"));
      expect(logged("rules not reloaded")).toBe(0);
      figure("rotations, each with a SIGHUP", rotations);
      figure("reloads", reloads);
      figure("ms between reloads", (1000 * seconds) / reloads);
      figure("generations that the origins saw", identities.size);
      figure("descriptors of the first process", proxy.descriptors(), 4500);
      figure("peak MiB", proxy.peak(), 1024 * workers);
      expect(await proxy.kill("SIGTERM")).toBe(0);
      await proxy.stdoutOf("audit", "verify");
    },
  );
}
