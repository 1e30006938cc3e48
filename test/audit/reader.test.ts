import { expect, it } from "vitest";
import { parseHostPattern } from "../../src/audit/filter.ts";
import { ORDER_WINDOW } from "../../src/audit/join.ts";
import { followExchanges } from "../../src/audit/reader.ts";
import { until } from "../support/scratch.ts";
import {
  CALL,
  editLines,
  exchangesIn,
  filesOf,
  idsIn,
  intent,
  openLog,
  outcome,
  SNAPSHOT,
  writeChain,
} from "./logs.ts";

it("joins an exchange across files, and leaves `sent` unknown without an outcome", async () => {
  const log = openLog(undefined, { settings: { maxFileSize: 1 } });
  await log.begin(intent("a"), SNAPSHOT);
  await log.begin(intent("lost"), SNAPSHOT);
  await log.hop({ id: "a", cause: "redirect", method: "GET", url: "https://cdn.test/a", verdict: "allow" }, SNAPSHOT);
  log.end(
    outcome("a", {
      calls: [
        { ...CALL, status: 302 },
        { ...CALL, address: "192.0.2.2" },
      ],
    }),
  );
  await log.close();
  expect(await exchangesIn(log.folder)).toMatchObject([
    {
      credential: "key",
      sent: true,
      status: 200,
      firstStatus: 302,
      hops: [{ credential: null, address: "192.0.2.2" }],
    },
    { id: "lost", sent: null, outcome: null },
  ]);
  expect(await idsIn(log.folder, { host: parseHostPattern("CDN.test.") })).toEqual(["a"]);
});

it("merges the chains of processes that ran side by side", async () => {
  const one = openLog();
  const two = openLog(one.folder);
  const time = Date.now();
  for (const [n, log] of [one, two, two, one, two].entries()) await log.record(`${n}`, { time: time + n });
  await Promise.all([one.close(), two.close()]);
  expect(await idsIn(one.folder)).toEqual(["0", "1", "2", "3", "4"]);
});

it("lets later exchanges overtake one that stays open very long, and keeps it whole", async () => {
  const log = openLog();
  await log.begin(intent("long"), SNAPSHOT);
  await Promise.all(Array.from({ length: ORDER_WINDOW + 1000 }, (_, n) => log.record(`${n}`)));
  log.end(outcome("long", { status: 201 }));
  await log.close();
  const exchanges = await exchangesIn(log.folder);
  expect([exchanges.length, exchanges[0].id]).toEqual([ORDER_WINDOW + 1001, "0"]);
  expect(exchanges.find(({ id }) => id === "long").status).toBe(201);
});

it("applies each filter", async () => {
  const log = openLog();
  await log.record("a", { time: 1000 });
  await log.record("b", { time: 2000, agent: "ci", session: "t", url: "https://x.evil.test:8443/" });
  await log.record("c", { time: 3000, parent: "a", credential: undefined }, { code: "dns_failed" });
  await log.close();
  for (const [filter, ids] of [
    [{ agent: "ci" }, "b"],
    [{ session: "s" }, "ac"],
    [{ credential: "key" }, "a"],
    [{ verdict: "deny" }, "b"],
    [{ code: "dns_failed" }, "c"],
    [{ id: "a" }, "ac"],
    [{ since: 2000, until: 3000 }, "b"],
    [{ host: parseHostPattern("*.evil.test") }, "b"],
    [{ host: parseHostPattern("x.evil.test:443") }, ""],
    [{ host: parseHostPattern("https://api.test/path") }, "ac"],
  ]) {
    expect((await idsIn(log.folder, filter)).join(""), JSON.stringify(filter)).toBe(ids);
  }
});

it("reports lines that are not records, and reads on", async () => {
  const { folder } = await writeChain(["a", "b"]);
  editLines(filesOf(folder)[0], (lines) => lines.toSpliced(3, 0, "{", '{"intent":{"id":"x","time":"soon"}}'));
  const problems = [];
  expect(await exchangesIn(folder, { onProblem: (problem) => problems.push(problem) })).toHaveLength(2);
  expect(problems).toEqual([expect.stringMatching(/:4 is not a record/), expect.stringMatching(/:5 is not a record/)]);
});

it("follows across rotation and a restart, giving each exchange once", async () => {
  const log = openLog(undefined, { settings: { maxFileSize: 800 } });
  await log.begin(intent("slow"), SNAPSHOT);
  await log.record("a");
  const stop = new AbortController();
  const ids = [];
  const following = (async () => {
    for await (const batch of followExchanges(log.folder, stop)) ids.push(...batch.map(({ intent }) => intent.id));
  })();
  await until(() => ids.includes("a"));
  await log.record("b");
  await until(() => ids.includes("b"));
  log.end(outcome("slow"));
  await log.close();
  await writeChain(["c"], log.folder);
  await until(() => ids.includes("c"));
  stop.abort();
  await following;
  expect(ids).toEqual(["a", "b", "slow", "c"]);
});
