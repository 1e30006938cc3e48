import { parseTarget } from "../rules/target.ts";
import { decisionsOf, type Recorded } from "./exchange.ts";
import { type ReadOptions, readExchanges } from "./reader.ts";
import type { Log } from "./source.ts";

/** An agent chooses host names, so past this many of a kind the rest are taken together. */
const MAX_GROUPS = 50_000;
const OTHERS = "(others)";
const BURST_SIZE = 10;
const BURST_GAP_MS = 10_000;

/** Times in here are milliseconds since the epoch. */
export interface Totals {
  exchanges: number;
  /** By the rules or after them. */
  refused: number;
  bytesUp: number;
  bytesDown: number;
  first: number;
  last: number;
}

export type Group = Totals & { readonly name: string };

/** Refusals for one agent, or one address that did not log in, in quick succession. */
export interface Burst {
  readonly caller: string;
  readonly first: number;
  last: number;
  refused: number;
}

/** One exchange that stands out. */
export interface Highlight {
  readonly id: string;
  readonly time: number;
  readonly agent: string | null;
  readonly url: string;
  readonly bytesUp: number;
}

export interface Summary {
  readonly total: Totals;
  /** The busiest first. */
  readonly agents: readonly Group[];
  readonly sessions: readonly Group[];
  readonly credentials: readonly Group[];
  readonly origins: readonly Group[];
  /** The first request to each origin that the log does not have before `since`, newest first. */
  readonly firstSeen: readonly Highlight[];
  readonly bursts: readonly Burst[];
  readonly uploads: readonly Highlight[];
}

/** `top` bounds the bursts and the uploads. */
export async function summarize(log: Log, options: ReadOptions, top: number): Promise<Summary> {
  const { since = 0, ...filter } = options.filter ?? {};
  const total = emptyTotals();
  const agents = new Map<string, Group>();
  const sessions = new Map<string, Group>();
  const credentials = new Map<string, Group>();
  const origins = new Map<string, Group>();
  const seen = new Set<string>();
  const firstSeen: Highlight[] = [];
  const runs = new Map<string, Burst>();
  const bursts: Burst[] = [];
  const uploads: Highlight[] = [];

  function endRun(run: Burst): void {
    runs.delete(run.caller);
    if (run.refused >= BURST_SIZE) keepLargest(bursts, run, "refused", top);
  }

  function noteRefusal({ intent, count = 1 }: Recorded): void {
    const caller = intent.agent ?? intent.client ?? OTHERS;
    const earlier = runs.get(caller);
    if (earlier && intent.time - earlier.last > BURST_GAP_MS) endRun(earlier);
    if (runs.size >= MAX_GROUPS) runs.forEach(endRun);
    const run = runs.get(caller) ?? { caller, first: intent.time, last: intent.time, refused: 0 };
    run.last = Math.max(run.last, intent.time);
    run.refused += count;
    runs.set(caller, run);
  }

  function note(exchange: Recorded): void {
    const { intent, outcome } = exchange;
    const decisions = decisionsOf(exchange);
    const reached = new Set(decisions.map(({ url }) => parseTarget(url ?? "")?.origin.text));
    for (const origin of reached) {
      if (origin === undefined || seen.has(origin) || seen.size >= MAX_GROUPS) continue;
      seen.add(origin);
      if (intent.time >= since) firstSeen.push(highlight(exchange, origin));
    }
    if (intent.time < since) return;
    addTo(total, exchange);
    addToGroup(agents, intent.agent, exchange);
    addToGroup(sessions, intent.session, exchange);
    for (const name of new Set(decisions.map(({ credential }) => credential))) addToGroup(credentials, name, exchange);
    for (const origin of reached) addToGroup(origins, origin, exchange);
    if (isRefused(exchange)) noteRefusal(exchange);
    if (outcome?.bytesUp) keepLargest(uploads, highlight(exchange, intent.url ?? ""), "bytesUp", top);
  }

  // What came before `since` is read too: it tells which origins are new.
  for await (const batch of readExchanges(log, { ...options, filter })) batch.forEach(note);
  runs.forEach(endRun);
  return {
    total,
    agents: busiest(agents),
    sessions: busiest(sessions),
    credentials: busiest(credentials),
    origins: busiest(origins),
    firstSeen: firstSeen.reverse(),
    bursts,
    uploads,
  };
}

export function isRefused({ intent, outcome }: Recorded): boolean {
  return intent.verdict === "deny" || outcome?.outcome === "refused";
}

function emptyTotals(): Totals {
  return { exchanges: 0, refused: 0, bytesUp: 0, bytesDown: 0, first: Infinity, last: -Infinity };
}

function addTo(totals: Totals, exchange: Recorded): void {
  const { intent, outcome, count = 1 } = exchange;
  totals.exchanges += count;
  if (isRefused(exchange)) totals.refused += count;
  totals.bytesUp += outcome?.bytesUp ?? 0;
  totals.bytesDown += outcome?.bytesDown ?? 0;
  totals.first = Math.min(totals.first, intent.time);
  totals.last = Math.max(totals.last, intent.time);
}

function addToGroup(groups: Map<string, Group>, wanted: string | undefined, exchange: Recorded): void {
  if (wanted === undefined) return;
  const name = groups.size < MAX_GROUPS || groups.has(wanted) ? wanted : OTHERS;
  const group = groups.get(name) ?? { name, ...emptyTotals() };
  groups.set(name, group);
  addTo(group, exchange);
}

function busiest(groups: ReadonlyMap<string, Group>): Group[] {
  return [...groups.values()].sort((a, b) => b.exchanges - a.exchanges);
}

function highlight({ intent, outcome }: Recorded, url: string): Highlight {
  return { id: intent.id, time: intent.time, agent: intent.agent ?? null, url, bytesUp: outcome?.bytesUp ?? 0 };
}

function keepLargest<Key extends string, T extends Record<Key, number>>(
  list: T[],
  item: T,
  key: Key,
  top: number,
): void {
  const after = list.findLastIndex((other) => other[key] >= item[key]);
  list.splice(after + 1, 0, item);
  if (list.length > top) list.pop();
}
