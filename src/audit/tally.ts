import type { RefusalCode } from "../rules/refusal.ts";
import type { Intent } from "./entries.ts";
import type { RefusalCount } from "./format.ts";

/** Callers past this many are taken as one, so that a flood from many addresses fills neither memory nor disk. */
const MAX_STRANGERS = 256;
const MAX_COUNTS = 4096;
/** A refusal counts once more for each so many characters, or a flood of long URLs would write megabytes a second. */
const USUAL_LENGTH = 2048;

/** Decides which refusals are logged one by one, and counts the others. */
export interface Tally {
  admits(intent: Intent, perSecond: number): boolean;
  count(intent: Intent, code: RefusalCode | undefined): void;
  /** Gives the counts so far and starts again. */
  drain(): RefusalCount[];
}

export function createTally(): Tally {
  const agents = new Map<string, number>();
  const strangers = new Map<string, number>();
  const counts = new Map<string, { -readonly [Key in keyof RefusalCount]: RefusalCount[Key] }>();
  let secondBegan = -Infinity;

  function admits(intent: Intent, perSecond: number): boolean {
    const { agent, client = "" } = intent;
    const now = performance.now();
    if (now - secondBegan >= 1000) {
      secondBegan = now;
      agents.clear();
      strangers.clear();
    }
    const callers = agent === undefined ? strangers : agents;
    const caller = agent ?? (strangers.size < MAX_STRANGERS || strangers.has(client) ? client : "");
    const seen = callers.get(caller) ?? 0;
    if (seen >= perSecond) return false;
    callers.set(caller, seen + Math.ceil(JSON.stringify(intent).length / USUAL_LENGTH));
    return true;
  }

  function count({ agent, client: address, time }: Intent, code: RefusalCode | undefined): void {
    const client = counts.size < MAX_COUNTS || counts.has(`${code} ${address} ${agent}`) ? address : undefined;
    const name = `${code} ${client} ${agent}`;
    const entry = counts.get(name) ?? { time, until: time, agent, client, code, count: 0 };
    entry.until = Math.max(entry.until, time);
    entry.count++;
    counts.set(name, entry);
  }

  function drain(): RefusalCount[] {
    const all = [...counts.values()];
    counts.clear();
    return all;
  }

  return { admits, count, drain };
}
