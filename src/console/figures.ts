import type { Catalog, Kind } from "./catalog.ts";

const MAX_BARS = 120;
const STEPS_IN_SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
const DAY = 86_400_000;
const MAX_MARKS = 400;
const MAX_USES = 500;
const MAX_SUGGESTIONS = 200;

export interface Traffic {
  allowed: number;
  /** By the rules or after them. */
  refused: number;
  bytesUp: number;
  bytesDown: number;
}

export interface Timeline {
  readonly total: Traffic;
  /** When the first bar begins, and how long each lasts, in milliseconds. */
  readonly start: number;
  readonly step: number;
  readonly bars: readonly Traffic[];
}

/** One agent's traffic to one origin with one credential, or with none. */
export interface Use extends Traffic {
  readonly agent: string | undefined;
  readonly credential: string | undefined;
  readonly origin: string | undefined;
}

export interface Access {
  readonly total: Traffic;
  /** The busiest, those with a credential first. */
  readonly uses: readonly Use[];
  readonly omitted: number;
}

export type Suggestions = Record<"agent" | "session" | "credential" | "host" | "code", string[]>;

export function timelineOf({ columns, kinds }: Catalog, rows: Uint32Array): Timeline {
  const [first = 0, last = 0] = [rows[0], rows.at(-1)].map((row) => columns.time[row ?? -1]);
  const least = (last - first) / MAX_BARS;
  const step =
    STEPS_IN_SECONDS.map((seconds) => seconds * 1000).find((ms) => ms > least) ?? Math.ceil(least / DAY) * DAY;
  const start = first - (first % step);
  const bars = Array.from({ length: rows.length && Math.floor((last - start) / step) + 1 }, noTraffic);
  for (const row of rows) {
    addRow(bars[Math.floor(((columns.time[row] as number) - start) / step)] as Traffic, columns, kinds, row);
  }
  return { total: bars.reduce(addTraffic, noTraffic()), start, step, bars };
}

/** As in `audit summary`, an exchange with hops counts in full for each origin and credential that it involved. */
export function accessOf({ columns, kinds }: Catalog, rows: Uint32Array): Access {
  const byKind = kinds.map(noTraffic);
  for (const row of rows) addRow(byKind[columns.kind[row] as number] as Traffic, columns, kinds, row);
  const uses = new Map<string, Use>();
  for (const [index, traffic] of byKind.entries()) {
    if (volume(traffic) === 0) continue;
    const { agent, legs } = kinds[index] as Kind;
    const distinct = new Map(legs.map((leg) => [JSON.stringify([agent, leg.credential, leg.url]), leg]));
    for (const [key, { credential, url: origin }] of distinct) {
      uses.set(key, addTraffic(uses.get(key) ?? { agent, credential, origin, ...noTraffic() }, traffic));
    }
  }
  const ranked = [...uses.values()].sort(
    (a, b) => Number(!a.credential) - Number(!b.credential) || volume(b) - volume(a),
  );
  const total = byKind.reduce(addTraffic, noTraffic());
  return { total, uses: ranked.slice(0, MAX_USES), omitted: Math.max(ranked.length - MAX_USES, 0) };
}

/** Where among the rows the refusals lie, thinned to what a scrubber can show. */
export function refusalsAmong({ columns, kinds }: Catalog, rows: Uint32Array): number[] {
  const marks: number[] = [];
  for (let index = 0; index < rows.length; index++) {
    if (!kinds[columns.kind[rows[index] as number] as number]?.refused) continue;
    marks.push(index);
    index += Math.floor(rows.length / MAX_MARKS);
  }
  return marks;
}

/** Values to offer for each filter, the newest first. */
export function suggestionsOf({ kinds }: Catalog): Suggestions {
  function newest(valuesOf: (kind: Kind) => (string | undefined)[]): string[] {
    const values = new Set<string>();
    for (let index = kinds.length - 1; index >= 0 && values.size < MAX_SUGGESTIONS; index--) {
      for (const value of valuesOf(kinds[index] as Kind)) if (value) values.add(String(value));
    }
    return [...values];
  }
  return {
    agent: newest(({ agent }) => [agent]),
    session: newest(({ session }) => [session]),
    code: newest(({ code }) => [code]),
    credential: newest(({ legs }) => legs.map(({ credential }) => credential)),
    host: newest(({ legs }) => legs.map(({ url }) => url?.split("//")[1])),
  };
}

function noTraffic(): Traffic {
  return { allowed: 0, refused: 0, bytesUp: 0, bytesDown: 0 };
}

function volume({ allowed, refused }: Traffic): number {
  return allowed + refused;
}

function addRow(sum: Traffic, columns: Catalog["columns"], kinds: readonly Kind[], row: number): void {
  if (kinds[columns.kind[row] as number]?.refused) sum.refused += columns.count[row] as number;
  else sum.allowed += columns.count[row] as number;
  sum.bytesUp += columns.bytesUp[row] as number;
  sum.bytesDown += columns.bytesDown[row] as number;
}

function addTraffic<Sum extends Traffic>(sum: Sum, more: Traffic): Sum {
  sum.allowed += more.allowed;
  sum.refused += more.refused;
  sum.bytesUp += more.bytesUp;
  sum.bytesDown += more.bytesDown;
  return sum;
}
