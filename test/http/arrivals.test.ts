import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, it } from "vitest";
import { giveWay, noteArrival } from "../../src/http/arrivals.ts";

/** One connection arrives in each turn, as Node accepts them. Gives how many turns had 20 ms of other work in them. */
async function busyTurnsWhile(moreWait) {
  let [arriving, busyTurns] = [true, 0];
  const work = async () => {
    for (; arriving; await nextTurn()) {
      await giveWay();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
      busyTurns++;
    }
  };
  const working = work();
  for (let count = 0; moreWait(count, busyTurns); count++) {
    noteArrival();
    await nextTurn();
  }
  arriving = false;
  await working;
  return busyTurns;
}

it("lets a queue of connections in without a turn of other work for each", async () => {
  expect(await busyTurnsWhile((count) => count < 200)).toBeLessThan(50);
});

it("lets other work go on while connections never stop coming", async () => {
  expect(await busyTurnsWhile((count, busyTurns) => busyTurns < 5 && count < 5e6)).toBeGreaterThanOrEqual(5);
});
