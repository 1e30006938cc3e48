import { setImmediate as nextTurn } from "node:timers/promises";
import { Document, isScalar, visit } from "yaml";
import type { RecordedRules } from "../audit/exchange.ts";
import { createReplayer, dependsOnHistory, type Replay } from "../audit/replay.ts";
import { parseRules } from "../rules/load.ts";
import { type Catalog, originOf } from "./catalog.ts";

const MAX_CHANGES = 500;
const ROWS_IN_A_TURN = 2000;

/** Exchanges of one agent with one origin that the candidate rules treat alike. */
export interface Change extends Replay {
  readonly agent: string | undefined;
  readonly origin: string | undefined;
  readonly example: { readonly id: string; readonly method: string | undefined; readonly url: string | undefined };
  count: number;
}

export interface Trial {
  readonly totals: Record<Replay["result"], number>;
  readonly changes: readonly Change[];
  /** Exchanges that differ or are unknown, and belong to none of `changes`. */
  readonly omitted: number;
}

/** Decides these rows again. The rules are only parsed: no file, variable or command that they name is touched. */
export async function tryRules(text: string, catalog: Catalog, rows: Uint32Array, signal: AbortSignal): Promise<Trial> {
  const candidate = parseRules(text, "candidate");
  const decideAgain = createReplayer(candidate);
  const replayed = dependsOnHistory(candidate) ? withTheirSessions(catalog, rows) : rows;
  const chosen = new Uint8Array(catalog.columns.time.length);
  for (const row of rows) chosen[row] = 1;
  const totals = { same: 0, differs: 0, unknown: 0, recorded: 0 };
  const changes = new Map<string, Change>();
  let omitted = 0;
  for (const [index, row] of replayed.entries()) {
    if (index % ROWS_IN_A_TURN === 0) await nextTurn(undefined, { signal });
    const exchange = catalog.get(row);
    const replay = decideAgain(exchange);
    if (!chosen[row]) continue;
    totals[replay.result] += exchange.count ?? 1;
    if (replay.result === "same" || replay.result === "recorded") continue;
    const { id, agent } = exchange.intent;
    const { method, url } = exchange.hops[(replay.hop ?? 0) - 1]?.hop ?? exchange.intent;
    const origin = originOf(url);
    const key = JSON.stringify([agent, origin, replay.was, replay.now]);
    const change = changes.get(key) ?? { ...replay, agent, origin, example: { id, method, url }, count: 0 };
    change.count++;
    if (changes.size < MAX_CHANGES) changes.set(key, change);
    else if (!changes.has(key)) omitted++;
  }
  return { totals, changes: [...changes.values()].sort((a, b) => b.count - a.count), omitted };
}

/** What a filter hides may have labelled a session all the same. */
function withTheirSessions({ columns, kinds, select }: Catalog, rows: Uint32Array): Uint32Array {
  const sessionOf = (row: number): string | undefined => kinds[columns.kind[row] as number]?.session;
  const sessions = new Set(Array.from(rows, sessionOf));
  return select({}).filter((row) => sessions.has(sessionOf(row)));
}

/** The parts of a snapshot in the log that the console shows. */
export interface RulesInLog {
  readonly agents?: readonly string[];
  readonly credentials?: Readonly<Record<string, string>>;
  readonly rules?: readonly { readonly id: string }[];
  readonly deny?: readonly { readonly id: string }[];
}

/** A rules file that decides as the recorded rules did, to start editing from. */
export function draftOf(snapshot: RecordedRules | undefined): string {
  const { agents = [], credentials = {}, rules = [], deny = [] } = (snapshot?.recorded ?? {}) as RulesInLog;
  const standIns = Object.entries(credentials).map(([name, type]) => [
    name,
    type === "none" ? { type } : { type: "bearer", secret: { file: "unused" } },
  ]);
  const file = {
    version: 1,
    agents: agents.length > 0 ? Object.fromEntries(agents.map((name) => [name, {}])) : undefined,
    credentials: Object.fromEntries(standIns),
    deny,
    rules,
  };
  const document = new Document(file);
  document.commentBefore =
    " The newest rules in the log. It holds no secrets'\n sources, so the credentials are stand-ins.";
  visit(document, {
    Seq(_, list) {
      list.flow = list.items.every(isScalar) && list.items.length > 0;
    },
  });
  for (const name of Object.keys(credentials))
    Object.assign(document.getIn(["credentials", name]) ?? {}, { flow: true });
  return document.toString({ flowCollectionPadding: false, lineWidth: 0 });
}
