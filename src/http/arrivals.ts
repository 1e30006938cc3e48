import { setImmediate as nextTurn } from "node:timers/promises";

// Node accepts one connection in each turn of its event loop. An agent whose streams made a turn last 100 ms, and that
// had 200 more connections waiting, would keep everyone behind it out for 20 seconds. So while connections queue,
// other work stands aside for some turns, which are then very short.

const LONG_TURN_MS = 2;
/** A flood of connections must not stop the other work in turn. */
const HOLD_MS = 100;
/** The first turns of a hold are still long, with what was under way. */
const FEWEST_LET_IN = 16;

let arrived = false;
let watching = false;
let idleSoFar = 0;
let lettingIn: Promise<void> | undefined;

/** A connection has been accepted, and more may wait behind it. */
export function noteArrival(): void {
  arrived = true;
  // A process that has had time to rest since the last one has none waiting.
  const { idleTime } = performance.nodeTiming;
  if (!watching && idleTime === idleSoFar) void watch();
  idleSoFar = idleTime;
}

/** What work must wait for while queued connections are let in. There is no promise on the usual path. */
export function giveWay(): Promise<void> | undefined {
  return lettingIn;
}

async function watch(): Promise<void> {
  watching = true;
  await nextTurn();
  for (let start = performance.now(); await anotherArrives(); start = performance.now()) {
    if (performance.now() - start < LONG_TURN_MS) continue;
    lettingIn = letIn();
    await lettingIn;
    lettingIn = undefined;
  }
  watching = false;
}

async function letIn(): Promise<void> {
  const end = performance.now() + HOLD_MS;
  for (let count = 0; count < FEWEST_LET_IN || performance.now() < end; count++) if (!(await anotherArrives())) return;
}

async function anotherArrives(): Promise<boolean> {
  arrived = false;
  await nextTurn();
  return arrived;
}
