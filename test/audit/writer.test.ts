import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, expect, it, vi } from "vitest";
import { tempFolder, until } from "../support/scratch.ts";
import { exchangesIn, filesOf, idsIn, intent, openLog, outcome, SNAPSHOT, verified, writeChain } from "./logs.ts";

const disk = vi.hoisted(() => ({ free: Infinity, writes: 0 }));
vi.mock("node:fs", async (original) => {
  const fs = await original();
  function writeSync(fd, bytes) {
    if (disk.free === 0) throw Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
    const written = fs.writeSync(fd, bytes.subarray(0, disk.free));
    disk.free -= written;
    disk.writes++;
    return written;
  }
  return { ...fs, writeSync };
});
afterEach(() => {
  disk.free = Infinity;
  vi.useRealTimers();
});

const DAY = 86_400_000;
const kinds = (findings) => findings.map(({ kind }) => kind);

it("has the intents of one turn in the file, by one write, when their promise resolves", async () => {
  const log = openLog();
  disk.writes = 0;
  await Promise.all(["a", "b", "c"].map((id) => log.begin(intent(id), SNAPSHOT)));
  expect(disk.writes).toBe(1);
  expect(readFileSync(filesOf(log.folder)[0], "utf8").match(/"intent"/g)).toHaveLength(3);
});

it("keeps the log from other users", async () => {
  const { folder } = await writeChain(["a"], join(tempFolder(), "audit"));
  expect([folder, ...filesOf(folder)].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
});

it("signs without being closed, and announces a hash that verify finds", async () => {
  const log = openLog();
  await log.record("a");
  const { hash } = await until(() => log.checkpoints[0]);
  expect(await verified(log.folder, { expect: [hash] })).toMatchObject({ ok: true, notes: [] });
});

it("signs within a burst, so that no unsigned run is long", async () => {
  const log = openLog();
  await Promise.all(Array.from({ length: 10_500 }, (_, n) => log.begin(intent(`${n}`), SNAPSHOT)));
  expect((await verified(log.folder)).problems).toEqual([]);
});

it("counts a flood of refusals, and still logs another agent's in full", async () => {
  const log = openLog(undefined, { refusalsPerSecond: () => 2 });
  await Promise.all(Array.from({ length: 50 }, (_, n) => log.record(`${n}`, { url: "https://evil.test/" })));
  await log.record("other", { agent: "quiet", url: "https://evil.test/" });
  await log.close();
  expect((await exchangesIn(log.folder)).map(({ agent, count }) => [agent, count])).toEqual([
    ["default", undefined],
    ["default", undefined],
    ["quiet", undefined],
    ["default", 48],
  ]);
});

it("logs few lines for refusals from very many addresses, and loses none from the count", async () => {
  const log = openLog(undefined, { refusalsPerSecond: () => 1 });
  const refusal = intent("x", { url: "https://evil.test/", agent: undefined });
  for (let n = 0; n < 20_000; n++)
    log.refuse({ ...refusal, id: `${n}`, client: `2001:db8::${n}` }, outcome(`${n}`), SNAPSHOT);
  await log.close();
  const exchanges = await exchangesIn(log.folder);
  expect(exchanges.length).toBeLessThan(5000);
  expect(exchanges.reduce((sum, { count = 1 }) => sum + count, 0)).toBe(20_000);
});

it("accounts once for every exchange wherever the disk fills up, and recovers", async () => {
  const spells = fc.array(fc.integer({ min: 0, max: 1500 }), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(spells, fc.constantFrom(900, 1e9), async (frees, maxFileSize) => {
    const log = openLog(undefined, { settings: { maxFileSize } });
    const admitted = ["open"];
    await log.begin(intent("open"), SNAPSHOT);
    for (const [spell, free] of frees.entries()) {
      disk.free = free;
      const attempts = ["é", "b", "c"].map(async (name) => {
        const id = `${name}${spell}`;
        try {
          await log.begin(intent(id, { url: "https://api.test/" }), SNAPSHOT);
          admitted.push(id);
        } catch (error) {
          expect(error.code).toBe("audit_unavailable");
        }
        log.end(outcome(id));
      });
      await Promise.all(attempts);
    }
    log.end(outcome("open"));
    disk.free = Infinity;
    await log.record("after");
    await log.close();

    expect(await verified(log.folder)).toMatchObject({ problems: [], notes: [] });
    const exchanges = await exchangesIn(log.folder);
    expect(exchanges.filter(({ sent }) => sent !== false).map(({ id, status, rules }) => [id, status, rules])).toEqual(
      [...admitted, "after"].map((id) => [id, 200, SNAPSHOT.hash]),
    );
    expect(exchanges.reduce((sum, { count = 1 }) => sum + count, 0)).toBe(frees.length * 3 + 2);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

it("refuses while its folder cannot be made, says so once, and then starts", async () => {
  const blocker = join(tempFolder(), "state");
  writeFileSync(blocker, "");
  const log = openLog(join(blocker, "audit"));
  await expect(log.record("a")).rejects.toMatchObject({ code: "audit_unavailable" });
  await expect(log.record("b")).rejects.toMatchObject({ code: "audit_unavailable" });
  rmSync(blocker);
  await log.record("c");
  await log.close();
  expect(log.errors).toHaveLength(1);
  expect(await exchangesIn(log.folder)).toMatchObject([{ id: "c" }, { code: "audit_unavailable", count: 2 }]);
});

it("moves to a new file when its own is deleted", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const log = openLog();
  await log.record("a");
  rmSync(filesOf(log.folder)[0]);
  vi.setSystemTime(Date.now() + 1000);
  await log.record("b");
  expect(await idsIn(log.folder)).toEqual(["b"]);
  expect(kinds((await verified(log.folder)).problems)).toEqual(["missing"]);
});

it("rotates by size, with the rules in each file", async () => {
  const { folder } = await writeChain(["a", "b", "c"], undefined, { settings: { maxFileSize: 800 } });
  expect(await verified(folder)).toMatchObject({ ok: true, chains: [{ exchanges: 3, files: 4 }] });
  expect(await exchangesIn(filesOf(folder)[1])).toMatchObject([{ id: "b", rules: SNAPSHOT.hash }]);
});

it("tells files that retention removed from one that someone deleted", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const { folder } = await writeChain(["old"]);
  const log = openLog(folder, { settings: { retention: 3 * DAY } });
  for (const id of ["day0", "day2", "day4", "day6"]) {
    if (id !== "day0") vi.setSystemTime(Date.now() + 2 * DAY);
    await log.record(id);
    await log.record(`${id}-again`);
  }
  await log.close();
  await writeChain(["new"], folder);
  expect(await idsIn(folder)).toEqual(["day4", "day4-again", "day6", "day6-again", "new"]);
  const { ok, notes } = await verified(folder);
  expect([ok, kinds(notes)]).toEqual([true, ["retired"]]);

  rmSync(filesOf(folder)[0]);
  expect((await verified(folder)).problems).toMatchObject([{ message: expect.stringContaining("not by retention") }]);
});

it("excuses a whole chain that retention removed", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const { folder } = await writeChain(["old"]);
  vi.setSystemTime(Date.now() + 2 * DAY);
  await writeChain(["new"], folder, { settings: { retention: DAY } });
  expect(await idsIn(folder)).toEqual(["new"]);
  expect(await verified(folder)).toMatchObject({ ok: true, notes: [{ kind: "retired" }] });
});

it("does not carry forward a retention horizon that was forged for the moment of its start", async () => {
  const { folder } = await writeChain(["a"]);
  await writeChain(["b"], folder);
  const [first, second] = filesOf(folder);
  const genuine = readFileSync(second, "utf8");
  writeFileSync(second, genuine.replace('"found"', `"retiredThrough":${Date.now()},"found"`));
  const log = openLog(folder);
  writeFileSync(second, genuine);
  await log.close();
  rmSync(first);
  expect((await verified(folder)).problems).toMatchObject([{ message: expect.stringMatching(/^chain .* is missing/) }]);
});

it("names only the chains that no header names yet, so headers stay small", async () => {
  const folder = tempFolder();
  for (const id of "abcde") await writeChain([id], folder);
  const headers = filesOf(folder).map((file) => JSON.parse(readFileSync(file, "utf8").split("\n")[0]).header);
  expect(headers.map(({ found }) => found.length)).toEqual([0, 1, 1, 1, 1]);
});
