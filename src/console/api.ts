import type { Recorded } from "../audit/exchange.ts";
import type { Filter } from "../audit/filter.ts";
import { findLog } from "../audit/source.ts";
import { type Summary, summarize } from "../audit/summary.ts";
import { RulesError } from "../rules/errors.ts";
import { capturedMessages } from "./captured.ts";
import { detailOf, type Row, rowOf } from "./detail.ts";
import { accessOf, refusalsAmong, suggestionsOf, timelineOf } from "./figures.ts";
import { ApiError, type Call, type Routes } from "./server.ts";
import { draftOf, type Trial, tryRules } from "./trial.ts";
import type { WatchedLog } from "./watch.ts";

const FILTERS = ["q", "agent", "session", "credential", "host", "verdict", "code", "since", "until"];
const MAX_PAGE = 500;
const TOP = 8;

export interface Page {
  readonly total: number;
  readonly offset: number;
  readonly rows: readonly Row[];
}

export type Highlights = Pick<Summary, "firstSeen" | "bursts" | "uploads">;

/** Reads filters as the commands read their flags, or throws an error that says what is wrong. */
export type FilterReader = (written: Record<string, string>) => Filter;

export function logRoutes({ catalog, status, verify }: WatchedLog, readFilter: FilterReader): Routes {
  let last: { key: string; rows: Uint32Array } | undefined;

  function filterOf({ params }: Call): Filter {
    const written = Object.fromEntries([...params].filter(([name, value]) => FILTERS.includes(name) && value !== ""));
    if (!/^(allow|deny)$/.test(written.verdict ?? "allow")) throw new ApiError(400, "verdict is allow or deny");
    try {
      return readFilter(written);
    } catch (error) {
      throw new ApiError(400, (error as Error).message);
    }
  }

  /** The chart and each page of the table ask for the same rows, so the last selection is kept. */
  function select(call: Call): Uint32Array {
    const query = { ...filterOf(call), text: call.params.get("q")?.trim() };
    const key = JSON.stringify([query, status().version]);
    if (last?.key !== key) last = { key, rows: catalog.select(query) };
    return last.rows;
  }

  function page(call: Call): Page {
    const rows = select(call);
    const limit = Math.min(countOf(call, "limit") ?? 100, MAX_PAGE);
    const offset = countOf(call, "offset") ?? Math.max(rows.length - limit, 0);
    const shown = Array.from(rows.subarray(offset, offset + limit), (row) => rowOf(catalog.get(row)));
    return { total: rows.length, offset, rows: shown };
  }

  function named({ params }: Call): Recorded {
    const exchange = catalog.find(params.get("id") ?? "");
    if (!exchange) throw new ApiError(404, "The log has no exchange with this id.");
    return exchange;
  }

  async function highlights(call: Call): Promise<Highlights> {
    const reading = { filter: filterOf(call), onBytes: () => call.signal.throwIfAborted() };
    const { firstSeen, bursts, uploads } = await summarize(findLog(status().path), reading, TOP);
    return { firstSeen: firstSeen.slice(0, TOP), bursts, uploads };
  }

  function trial(call: Call): Promise<Trial> {
    if (status().loading !== undefined) throw new ApiError(409, "The log is still being read.");
    return tryRules(call.body, catalog, select(call), call.signal).catch((error) => {
      throw error instanceof RulesError ? new ApiError(400, error.message) : error;
    });
  }

  return {
    "GET /api/status": status,
    "GET /api/suggestions": () => suggestionsOf(catalog),
    "GET /api/timeline": (call) => timelineOf(catalog, select(call)),
    "GET /api/exchanges": page,
    "GET /api/exchange": (call) => detailOf(named(call)),
    "GET /api/capture": (call) => capturedMessages(status().path, named(call), call.signal),
    "GET /api/access": (call) => accessOf(catalog, select(call).subarray(0, countOf(call, "limit"))),
    "GET /api/refusals": (call) => refusalsAmong(catalog, select(call)),
    "GET /api/highlights": highlights,
    "GET /api/draft": () => ({ text: draftOf(catalog.newestRules()) }),
    "POST /api/trial": trial,
    "POST /api/verify": () => verify().then(status),
  };
}

function countOf({ params }: Call, name: string): number | undefined {
  const written = params.get(name);
  if (written !== null && !/^\d+$/.test(written)) throw new ApiError(400, `${name} is a whole number`);
  return written === null ? undefined : Number(written);
}
