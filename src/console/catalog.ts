import { codeOf, decisionsOf, type Recorded, type RecordedRules } from "../audit/exchange.ts";
import { admitsEnded, admitsIntent, type Filter } from "../audit/filter.ts";
import { isRefused } from "../audit/summary.ts";
import { parseTarget } from "../rules/target.ts";
import { createArchive, firstWhere } from "./archive.ts";

export type Query = Omit<Filter, "id"> & { readonly text?: string | undefined };

/** What many exchanges have in common. A filter is judged once for each kind, not for each exchange. */
export interface Kind {
  readonly agent: string | undefined;
  readonly session: string | undefined;
  readonly verdict: "allow" | "deny";
  readonly code: string | undefined;
  readonly refused: boolean;
  /** For the request and each hop. `url` is only the origin. */
  readonly legs: readonly { readonly url?: string; readonly credential?: string }[];
}

/** Each list is indexed by row. */
export interface Columns {
  readonly time: number[];
  readonly kind: number[];
  readonly count: number[];
  readonly bytesUp: number[];
  readonly bytesDown: number[];
}

/** The log's exchanges, indexed in memory. */
export interface Catalog {
  readonly columns: Columns;
  readonly kinds: readonly Kind[];
  /** An exchange that was added while it was open takes the place of that earlier state. */
  add(exchange: Recorded): void;
  get(row: number): Recorded;
  find(id: string): Recorded | undefined;
  /** The matching rows, in the order in which they began. */
  select(query: Query): Uint32Array;
  newestRules(): RecordedRules | undefined;
}

export function createCatalog(): Catalog {
  const archive = createArchive();
  const columns: Columns = { time: [], kind: [], count: [], bytesUp: [], bytesDown: [] };
  const kinds: Kind[] = [];
  const kindNumbers = new Map<string, number>();
  const open = new Map<Recorded, { row: number; hops: number }>();
  const order: number[] = [];
  let sorted = 0;
  let newest: Recorded | undefined;

  const timeOf = (row: number): number => columns.time[row] as number;

  function kindOf(exchange: Recorded): number {
    const { agent, session, verdict } = exchange.intent;
    const legs = decisionsOf(exchange).map(({ url, credential }) => ({ url: originOf(url), credential }));
    const [code, refused] = [codeOf(exchange), isRefused(exchange)];
    const values = [agent, session, verdict, code, refused];
    for (const { url, credential } of legs) values.push(url, credential);
    const key = JSON.stringify(values);
    let number = kindNumbers.get(key);
    if (number === undefined) {
      number = kinds.push({ agent, session, verdict, code, refused, legs }) - 1;
      kindNumbers.set(key, number);
    }
    return number;
  }

  function add(exchange: Recorded): void {
    const { intent, outcome, hops, count = 1 } = exchange;
    const earlier = open.get(exchange);
    if (earlier?.hops === hops.length && !outcome) return;
    const row = archive.add(exchange);
    columns.time.push(intent.time);
    columns.kind.push(kindOf(exchange));
    columns.count.push(count);
    columns.bytesUp.push(Number(outcome?.bytesUp) || 0);
    columns.bytesDown.push(Number(outcome?.bytesDown) || 0);
    if (earlier) order[order.lastIndexOf(earlier.row)] = row;
    else order.push(row);
    if (outcome) open.delete(exchange);
    else open.set(exchange, { row, hops: hops.length });
    if (exchange.rules && intent.time >= (newest?.intent.time ?? 0)) newest = exchange;
  }

  function rowsByTime(): number[] {
    // Exchanges arrive nearly in order, which the engine's merge sort puts right in about one pass.
    if (sorted < order.length) sorted = order.sort((a, b) => timeOf(a) - timeOf(b)).length;
    return order;
  }

  function select({ text, since = -Infinity, until = Infinity, ...filter }: Query): Uint32Array {
    const rows = rowsByTime();
    const admitted = kinds.map((kind) => admits(filter, kind));
    const found = new Uint8Array(columns.time.length).fill(text ? 0 : 1);
    for (const row of text ? archive.search(text) : []) found[row] = 1;
    const [start = 0, end = 0] = [since, until].map((edge) => firstWhere(rows, (row) => timeOf(row) >= edge));
    const selected = new Uint32Array(Math.max(end - start, 0));
    let length = 0;
    for (let index = start; index < end; index++) {
      const row = rows[index] as number;
      if (found[row] && admitted[columns.kind[row] as number]) selected[length++] = row;
    }
    return selected.subarray(0, length);
  }

  return { columns, kinds, add, get: archive.get, find: archive.find, select, newestRules: () => newest?.rules };
}

export function originOf(url: string | undefined): string | undefined {
  return parseTarget(url ?? "")?.origin.text;
}

/** Asks the commands' own filter about a stand-in, so that a filter means the same here as there. */
function admits(filter: Filter, kind: Kind): boolean {
  const standIn = { intent: kind, hops: kind.legs.map((hop) => ({ hop })) } as unknown as Recorded;
  return admitsIntent(filter, standIn.intent) && admitsEnded(filter, standIn);
}
