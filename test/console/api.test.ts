import { existsSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { createArchive } from "../../src/console/archive.ts";
import {
  editLines,
  exchangesIn,
  filesOf,
  intent,
  openLog,
  outcome,
  RULES,
  SNAPSHOT,
  writeChain,
} from "../audit/logs.ts";
import { jsonLines, postern, tempFolder, until } from "../support/scratch.ts";
import { keyFile, startConsole } from "./console.ts";

const START = Date.UTC(2026, 2, 31);
const idsOf = ({ rows }) => rows.map(({ exchange }) => exchange.id);
const apiOn = async (folder, ...args) => (await startConsole(["--log", folder, ...args])).logIn();

/** 600 exchanges a second apart. Every tenth is refused, and every seventh of the others is redirected. */
async function mixedLog() {
  const log = openLog();
  for (let n = 0; n < 600; n++) {
    const [id, fields] = [`e${n}`, { time: START + n * 1000, session: `s${n % 3}` }];
    if (n % 10 === 0) await log.record(id, { ...fields, url: `https://other.test/${n}` });
    else if (n % 7 !== 0) await log.record(id, fields);
    else {
      await log.begin(intent(id, fields), SNAPSHOT);
      await log.hop(
        { id, cause: "redirect", method: "GET", url: "https://cdn.test/F", verdict: "allow", rule: "api" },
        SNAPSHOT,
      );
      log.end(outcome(id));
    }
  }
  await log.close();
  return log.folder;
}

it("lists what audit show lists, for each filter", async () => {
  const folder = await mixedLog();
  const api = await apiOn(folder);
  for (const filter of [
    { session: "s1", credential: "key" },
    { host: "CDN.test" },
    { host: "*.test", verdict: "deny" },
    { code: "no_rule", agent: "default" },
    { since: "2026-03-31T00:04:00Z", until: "2026-03-31T00:05:00Z" },
  ]) {
    const flags = Object.entries(filter).flatMap(([name, value]) => [`--${name}`, value]);
    const shown = jsonLines((await postern(["audit", "show", "--json", "--log", folder, ...flags])).stdout);
    const { rows } = await api(`exchanges?limit=500&${new URLSearchParams(filter)}`);
    expect(shown.length).toBeGreaterThan(50);
    expect(rows.map(({ exchange }) => exchange)).toEqual(shown);
  }
});

it("pages, searches, counts, and names what is wrong with a query", async () => {
  const folder = await mixedLog();
  const api = await apiOn(folder);
  expect(idsOf(await api("exchanges?offset=255&limit=2"))).toEqual(["e255", "e256"]);
  expect(idsOf(await api("exchanges?limit=1"))).toEqual(["e599"]);
  expect((await api("exchanges?q=cdn.test/f")).total).toBe(77);
  expect((await api("exchange?id=e7")).exchange).toEqual((await exchangesIn(folder, { filter: { id: "e7" } }))[0]);
  expect(await api("exchange?id=e10")).toMatchObject({ refused: true, reason: "no rule covers https://other.test" });
  const { total, bars, start, step } = await api("timeline");
  expect([total.allowed, total.refused, start, step, bars.length]).toEqual([540, 60, START, 5000, 120]);
  expect(bars.slice(0, 2).map(({ refused }) => refused)).toEqual([1, 0]);
  expect((await api("access")).uses).toMatchObject([
    { agent: "default", credential: "key", origin: "https://api.test", allowed: 540 },
    { origin: "https://cdn.test", allowed: 77 },
    { origin: "https://other.test", refused: 60 },
  ]);
  expect((await api("refusals")).slice(0, 3)).toEqual([0, 10, 20]);
  expect((await api("highlights")).bursts).toMatchObject([{ caller: "default", refused: 60 }]);
  expect((await api("exchanges?since=03/04/2026")).error).toContain("ambiguous");
  expect((await api("exchanges?offset=-1")).error).toContain("whole number");
});

it("shows an exchange while it is open, and once, in its place, when it has ended", async () => {
  const log = openLog();
  await log.begin(intent("slow", { time: START }), SNAPSHOT);
  await log.record("quick");
  const api = await apiOn(log.folder);
  expect((await api("exchange?id=slow")).exchange).toMatchObject({ outcome: null, sent: null });
  log.end(outcome("slow"));
  await until(async () => (await api("exchange?id=slow")).exchange.outcome === "complete");
  await writeChain(["other-process"], log.folder);
  await until(async () => idsOf(await api("exchanges")).includes("other-process"));
  expect(idsOf(await api("exchanges"))).toEqual(["slow", "quick", "other-process"]);
});

it("tells a confirmed signer from an unconfirmed one, and finds an edit", async () => {
  const { folder } = await writeChain(["a", "b"]);
  expect((await (await apiOn(folder))("status")).chain).toMatchObject({ ok: true, confirmed: false });
  const api = await apiOn(folder, "--key", keyFile());
  expect((await api("status")).chain).toMatchObject({ ok: true, confirmed: true });
  editLines(filesOf(folder)[0], (lines) => lines.map((line) => line.replace("api.test/b", "api.test/c")));
  expect((await api("verify", "")).chain).toMatchObject({ ok: false, problems: [{ kind: "tampered" }] });
});

it("starts from rules that change nothing, and tries others without touching what they name", async () => {
  const api = await apiOn(await mixedLog());
  expect((await api("trial", (await api("draft")).text)).totals).toMatchObject({ same: 600, differs: 0 });
  const witness = join(tempFolder(), "ran");
  const candidate = {
    ...RULES,
    credentials: { key: { type: "bearer", secret: { command: ["touch", witness] } } },
    upstream: { ca: ["/no/such/file.pem"] },
    rules: [...RULES.rules, "https://other.test"],
  };
  expect(await api("trial?session=s0", JSON.stringify(candidate))).toMatchObject({
    totals: { same: 180, differs: 20 },
    changes: [{ count: 20, origin: "https://other.test", was: { code: "no_rule" }, now: { verdict: "allow" } }],
  });
  expect(existsSync(witness)).toBe(false);
  expect((await api("trial", "version: 1\nrulez: []")).error).toMatch(/^candidate:2:1: /);
});

it("labels a session in a trial by exchanges that the filter hides", async () => {
  const log = openLog();
  await log.record("read", { url: "https://api.test/customers" });
  await log.record("leak", { url: "https://api.test/paste" });
  await log.record("honest", { url: "https://api.test/paste", session: "another" });
  await log.close();
  const rule = (path, labels) => ({ origin: "https://api.test", credential: "key", paths: [path], labels });
  const rules = [rule("/customers", { add: ["private"] }), rule("/paste", { refuse: ["private"] })];
  const api = await apiOn(log.folder);
  expect(await api("trial?q=paste", JSON.stringify({ ...RULES, rules }))).toMatchObject({
    totals: { same: 1, differs: 1 },
    changes: [{ example: { id: "leak" }, now: { code: "label_denied" } }],
  });
});

it("gives back each exchange, and finds what a plain search finds", () => {
  const word = fc.string({ unit: fc.constantFrom("x", "Y", "É", "/", "😀", '"'), minLength: 1, maxLength: 6 });
  const property = fc.property(fc.array(word, { minLength: 300, maxLength: 700 }), word, (urls, wanted) => {
    const archive = createArchive();
    const all = urls.map((url, n) => ({ intent: { id: String(n), url }, hops: [], later: { field: n } }));
    all.forEach(archive.add);
    expect(all.map((_, row) => archive.get(row))).toEqual(all);
    const rows = urls.flatMap((url, row) => (url.toLowerCase().includes(wanted.toLowerCase()) ? row : []));
    expect(archive.search(wanted)).toEqual(rows);
  });
  fc.assert(property, { seed: 1, numRuns: 25 });
});
