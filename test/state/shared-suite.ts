import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { StateUnavailable } from "../../src/state/errors.ts";
import { announcedListeners } from "../../src/state/listeners.ts";
import { stop, until } from "../support/scratch.ts";
import { read } from "./place.ts";

/** What both back ends promise. `start` gives a place, with `atRest()` for all that it has stored. */
export function sharedStateSuite(start) {
  it("shows every mirror a write as soon as it resolves, and tells idle watchers", async () => {
    const place = await start();
    const [writer, reader, idle] = [await place.open(), await place.open(), await place.open()];
    await idle.current();
    const seen = [];
    idle.watch("t", (key, value) => seen.push([key, value]));
    for (let round = 0; round < 100; round++) {
      await writer.put("t", "k", `é\n${round}`);
      expect(reader.current()).toBeUndefined();
      expect(reader.get("t", "k")).toBe(`é\n${round}`);
    }
    await until(() => seen.at(-1)?.[1] === "é\n99");
    await writer.delete("t", "k");
    await until(() => seen.at(-1)[1] === undefined);
    expect(place.errors).toEqual([]);
  });

  it("keeps entries over a restart, encrypted, until they lapse", async () => {
    const place = await start();
    const first = await place.open();
    await first.put("cookies", "github", "session=hunter2", { durable: true });
    await first.put("cookies", "brief", "x", { expires: Date.now() + 50 });
    await first.close();
    await sleep(60);
    const second = await place.open();
    await second.current();
    expect(second.entries("cookies")).toEqual([["github", "session=hunter2"]]);
    expect(await second.swap("cookies", "brief", undefined, "y")).toBe(true);
    const stored = await place.atRest();
    const decoded = stored.match(/[\w-]{40,}/g).map((text) => Buffer.from(text, "base64url").toString("latin1"));
    expect(stored + decoded.join()).not.toMatch(/hunter2|github|cookies/);
  });

  it("loses no update and exceeds no limit when processes race through compactions", async () => {
    const place = await start();
    const children = [1, 2, 3].map(() =>
      place.spawn(`
        for (let done = 0; done < 60; ) {
          await state.current();
          const old = state.get("t", "n");
          if (!(await state.swap("t", "n", old, String(Number(old ?? 0) + 1)))) continue;
          done++;
          await state.put("t", "ballast", String(done).repeat(30_000));
          if ((await state.count("limits", "k", 100, 600_000)) === 0) console.log("admitted");
        }`),
    );
    expect(await Promise.all(children.map((child) => child.done))).toEqual([0, 0, 0]);
    expect(await read(await place.open(), "t", "n")).toBe("180");
    expect(children.flatMap((child) => child.lines)).toHaveLength(100);
    expect((await place.atRest()).length).toBeLessThan(2_000_000);
  });

  it("keeps every resolved write through kill -9", async () => {
    const place = await start();
    const children = [1, 2, 3].map((id) =>
      place.spawn(`for (let n = 0; ; n++) {
        await Promise.all([state.put("t", "${id} " + n, "v"), state.put("t", "ballast", "x".repeat(200_000))]);
        console.log("${id} " + n);
      }`),
    );
    for (const [index, child] of children.entries()) {
      await until(() => child.lines.length > 10 * (index + 1));
      await stop(child);
      await child.done;
    }
    const state = await place.open();
    await state.current();
    expect(children.flatMap((child) => child.lines).filter((key) => state.get("t", key) !== "v")).toEqual([]);
  });

  it("gives a lease to one holder at a time, for longer than its ttl if need be", async () => {
    const place = await start();
    const states = [await place.open(), await place.open()];
    await states[0].current();
    const events = [];
    const work = async () => {
      events.push("in");
      await sleep(1300);
      events.push("out");
    };
    await Promise.all(states.map((state) => state.lease("refresh", 1000, work)));
    expect(events).toEqual(["in", "out", "in", "out"]);
  });

  it("frees the lease and the listener of a process that was killed", async () => {
    const place = await start();
    const child = place.spawn(`
      await (await load("state/listeners")).announceListener(state, { host: "127.0.0.1", port: 8878 });
      await state.lease("refresh", 3_600_000, () => (console.log("held"), forever()))`);
    await until(() => child.lines.length);
    const state = await place.open();
    await state.current();
    expect(announcedListeners(state)).toEqual([{ host: "127.0.0.1", port: 8878 }]);
    const waiting = state.lease("refresh", 10_000, async () => child.signalCode);
    await sleep(100);
    await stop(child);
    expect(await waiting).toBe("SIGKILL");
    expect(announcedListeners(state)).toEqual([]);
  });

  it("bounds groups and values, and refuses once closed", async () => {
    const state = await (await start()).open();
    const add = (key, name, evict) => state.swap("t", key, undefined, "v", { group: { name, max: 2, evict } });
    const added = await Promise.all([add("1", "a"), add("2", "a"), add("3", "a"), add("4", "b"), add("5", "a", true)]);
    expect(added).toEqual([true, true, false, true, true]);
    expect(state.entries("t").map(([key]) => key)).toEqual(["2", "4", "5"]);
    await expect(state.put("t", "k", "x".repeat(17 * 2 ** 20))).rejects.toThrow(StateUnavailable);
    await state.close();
    expect(() => state.current()).toThrow(StateUnavailable);
    await expect(state.put("t", "k", "v")).rejects.toThrow(StateUnavailable);
  });
}
