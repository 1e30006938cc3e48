import { giveWay } from "./arrivals.ts";

const AT_ONCE = 8;
const REQUESTS_AT_ONCE = 32;
/** With fewer exchanges open, all of them together make a short turn. */
const CROWD = 256;

const queues = new Map<string | symbol, (() => void)[]>();
let ending: Promise<void> | undefined;

/**
 * Resolves once this turn of the event loop has read every socket that was ready. All who wait for it then take each
 * step together, which keeps that step's code in the processor's cache: under load it saves a quarter of the CPU.
 */
export function endOfTurn(): Promise<void> {
  ending ??= new Promise((resolve) =>
    setImmediate(() => {
      ending = undefined;
      resolve();
    }),
  );
  return ending;
}

/**
 * Does `work` now or, if `holder` has just had a turn, in a later turn of the event loop. A handshake or a stretch of
 * a stream takes a millisecond or two, so thousands of them together would hold up everyone else for seconds.
 */
export function inTurn(holder: string | symbol, work: () => void, atOnce = AT_ONCE): void {
  const waiting = queues.get(holder);
  if (waiting) {
    waiting.push(work);
    return;
  }
  const queue: (() => void)[] = [];
  const takeTurn = async (): Promise<void> => {
    if (queue.length === 0) return void queues.delete(holder);
    await giveWay();
    setImmediate(takeTurn);
    for (const next of queue.splice(0, atOnce)) next();
  };
  queues.set(holder, queue);
  setImmediate(takeTurn);
  work();
}

/** What a request must wait for, if anything, when `open` exchanges are under way. */
export function turnOfRequest(agent: string, open: number): Promise<void> | undefined {
  if (open >= CROWD) return new Promise((go) => inTurn(`requests of ${agent}`, go, REQUESTS_AT_ONCE));
  return giveWay() ?? (open > 1 ? endOfTurn() : undefined);
}
