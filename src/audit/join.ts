import { type Capture, type WithCapture, weightOf } from "./capture.ts";
import type { Intent, Outcome } from "./entries.ts";
import type { Recorded, RecordedRules } from "./exchange.ts";
import { admitsEnded, admitsIntent, type Filter } from "./filter.ts";
import type { LogRecord, RefusalCount } from "./format.ts";
import { isWellFormed } from "./well-formed.ts";

/** An open exchange holds back this many later ones. Then it loses its place, and comes when it ends. */
export const ORDER_WINDOW = 20_000;
/** Fewer are held back if their URLs or captures are long. */
const ORDER_WINDOW_TEXT = 16 * 1024 * 1024;

/** Joins one chain's records into exchanges, in the order in which they began. */
export interface Joiner {
  /** Tells whether the record was well formed. `place` names it, for a record that has no id. */
  add(record: LogRecord, place: () => string): boolean;
  /** `ordered`: as far as the first open one. `ended`: all that have ended. `all`: the open ones too. */
  take(which: "ordered" | "ended" | "all"): Recorded[];
  /** Those that have no outcome so far. */
  unfinished(): Recorded[];
}

export function createJoiner(filter: Filter, captures = false): Joiner {
  const snapshots = new Map<number | undefined, RecordedRules>();
  const open = new Map<string, WithCapture>();
  const overtaken = new Set<Recorded>();
  const line: WithCapture[] = [];
  let textInLine = 0;
  let ready: Recorded[] = [];

  function add(record: LogRecord, place: () => string): boolean {
    if (!isWellFormed(record)) return false;
    const { header, snapshot, intent, hop, outcome, refusals, rules } = record;
    if (header) snapshots.clear();
    if (snapshot) snapshots.set(snapshot.index, snapshot);
    if (hop) open.get(hop.id)?.hops.push({ hop, rules: snapshots.get(rules) });
    if (captures && record.capture) attach(record.capture);
    if (refusals) begin(counted(refusals, place()));
    if (intent) begin({ intent, rules: snapshots.get(rules), hops: [], outcome });
    else if (outcome) end(outcome);
    return true;
  }

  function begin(exchange: Recorded): void {
    if (!admitsIntent(filter, exchange.intent)) return;
    line.push(exchange);
    textInLine += exchange.intent.url?.length ?? 0;
    if (!exchange.outcome) open.set(exchange.intent.id, exchange);
  }

  function attach(capture: Capture): void {
    const exchange = open.get(capture.id);
    if (!exchange || exchange.capture) return;
    exchange.capture = capture;
    if (!overtaken.has(exchange)) textInLine += weightOf(capture);
  }

  function end(outcome: Outcome): void {
    const exchange = open.get(outcome.id);
    if (!exchange) return;
    open.delete(outcome.id);
    exchange.outcome = outcome;
    if (overtaken.size > 0 && overtaken.delete(exchange)) ready.push(exchange);
  }

  function take(which: "ordered" | "ended" | "all"): Recorded[] {
    if (which === "all") for (const exchange of overtaken) ready.push(exchange);
    let taken = 0;
    for (const exchange of line) {
      if (exchange.outcome || which === "all") ready.push(exchange);
      else if (which === "ended" || line.length - taken > ORDER_WINDOW || textInLine > ORDER_WINDOW_TEXT)
        overtaken.add(exchange);
      else break;
      taken++;
      textInLine -= (exchange.intent.url?.length ?? 0) + weightOf(exchange.capture);
    }
    line.splice(0, taken);
    const admitted = ready.filter((exchange) => admitsEnded(filter, exchange));
    ready = [];
    return admitted;
  }

  return { add, take, unfinished: () => [...open.values()].filter((exchange) => admitsEnded(filter, exchange)) };
}

function counted({ time, until, agent, client, code, count }: RefusalCount, id: string): Recorded {
  const intent = { id, time, agent, client, verdict: "deny", code, undecided: true } as Intent;
  const reason = `${count} refused, and logged only as a count`;
  const outcome = { id, calls: [], outcome: "refused", reason, durationMs: until - time } as Partial<Outcome>;
  return { intent, rules: undefined, hops: [], outcome: outcome as Outcome, count };
}
