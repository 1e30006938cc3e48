import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, it } from "vitest";
import { Tables } from "../../src/state/tables.ts";
import { until } from "../support/scratch.ts";
import { placeFor, read } from "./place.ts";
import { sharedStateSuite } from "./shared-suite.ts";

function start() {
  const place = placeFor();
  const path = join(place.folder.path, "state");
  const atRest = () => readdirSync(path).reduce((all, name) => all + readFileSync(join(path, name), "latin1"), "");
  return { ...place, path, file: join(path, "1.log"), atRest };
}

sharedStateSuite(start);

it("keeps its files private, and reads on past a torn line", async () => {
  const place = start();
  const state = await place.open();
  await state.put("t", "before", "1");
  appendFileSync(place.file, `\n${place.atRest().trim().split("\n").at(-1).slice(0, 50)}`);
  await state.put("t", "after", "2");
  expect((await place.open()).entries("t").flat()).toEqual(["before", "1", "after", "2"]);
  expect([place.path, place.file].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);
});

it("refuses an edited record and an unknown version, rather than forget a write", async () => {
  const place = start();
  await (await place.open()).put("t", "k", "v");
  const text = place.atRest();
  writeFileSync(place.file, `${text.slice(0, -20)}${text.at(-20) === "A" ? "B" : "A"}${text.slice(-19)}`);
  await expect(place.open()).rejects.toThrow(/damaged/);
  writeFileSync(place.file, text.replace("-v1", "-v2"));
  await expect(place.open()).rejects.toThrow(/format/);
});

it("carries on when a process died between sealing a file and making the next", async () => {
  const place = start();
  const first = await place.open();
  await first.put("t", "k", "v");
  await first.close();
  appendFileSync(place.file, "\nsealed.\n");
  expect(await read(await place.open(), "t", "k")).toBe("v");
  expect(readdirSync(place.path)).toEqual(["2.log"]);
});

it("writes its file again if it is deleted under a running process", async () => {
  const place = start();
  await (await place.open()).put("t", "k", "v");
  rmSync(place.file);
  await until(() => readdirSync(place.path).length);
  expect(await read(await place.open(), "t", "k")).toBe("v");
});

it("leaves room in other tables when one is full", () => {
  const tables = new Tables(() => {});
  const put = (table, key) => tables.apply({ op: "write", table, key, value: "x".repeat(15 * 2 ** 20) }, 1);
  expect([put("a", "1"), put("a", "2"), put("a", "3"), put("b", "1")]).toEqual(["done", "done", "table full", "done"]);
});

it("never admits more than the limit in any window, and admits one after the wait that it names", () => {
  const property = fc.property(
    fc.array(fc.nat(300), { size: "large" }),
    fc.integer({ min: 1, max: 9 }),
    (gaps, limit) => {
      const tables = new Tables(() => {});
      const count = (at) => tables.apply({ op: "count", table: "t", key: "k", limit, window: 1000 }, at);
      const admitted = [];
      let now = 0;
      for (const gap of gaps) {
        now += gap;
        const wait = count(now);
        if (wait !== "done") {
          expect(admitted.filter((at) => at > now - 1032).length).toBeGreaterThanOrEqual(limit);
          now += wait;
          expect(count(now)).toBe("done");
        }
        admitted.push(now);
        expect(admitted.filter((at) => at > now - 1000).length).toBeLessThanOrEqual(limit);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 50 });
});
