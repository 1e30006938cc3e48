import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Filter, parseHostPattern } from "../../audit/filter.ts";
import type { ReadOptions } from "../../audit/reader.ts";
import { findLog, type Log } from "../../audit/source.ts";
import { parseTime } from "../../audit/time.ts";
import { REFUSALS } from "../../rules/refusal.ts";
import { tuneHeap } from "../../server/heap.ts";
import { UsageError } from "../errors.ts";
import { type LocationOptions, stateFolder } from "../locations.ts";
import { warn, withProgress } from "../terminal.ts";

export interface LogOptions extends LocationOptions {
  readonly log?: string;
  readonly json?: boolean;
}

export type QueryOptions = LogOptions &
  Omit<Filter, "host" | "since" | "until"> & {
    readonly host?: string;
    readonly since?: string;
    readonly until?: string;
  };

export function logPath(options: LogOptions): string {
  if (options.log === undefined) return join(stateFolder(options).path, "audit");
  if (!existsSync(options.log)) throw new UsageError(`--log: there is nothing at "${options.log}"`);
  return resolve(options.log);
}

export function filterOf(options: QueryOptions): Filter {
  const { id, agent, session, credential, verdict } = options;
  const code = options.code?.toLowerCase();
  const host = options.host === undefined ? undefined : parseHostPattern(options.host);
  const since = timeOf("--since", options.since, "start");
  const until = timeOf("--until", options.until, "end");
  if (options.host !== undefined && !host)
    throw new UsageError(`--host: "${options.host}" is not a host name or address`);
  if (code !== undefined && !Object.hasOwn(REFUSALS, code)) {
    throw new UsageError(`--code: "${code}" is none of ${Object.keys(REFUSALS).join(", ")}`);
  }
  if ((since ?? -Infinity) >= (until ?? Infinity)) throw new UsageError("--since must be earlier than --until");
  return { id, agent, session, credential, verdict, code, host, since, until };
}

/** Runs a query on the chosen log, with its filters, a progress bar, and damage reported on stderr. */
export function query<T>(options: QueryOptions, work: (log: Log, reading: ReadOptions) => Promise<T>): Promise<T> {
  const filter = filterOf(options);
  const path = logPath(options);
  const log = findLog(path);
  if (log.chains.size === 0) warn(`There are no log files in ${path}.`);
  for (const name of log.strays) onProblem(`${name} is not named like a log file; --log reads it alone`);
  tuneHeap();
  return withProgress("Reading", log.size, (onBytes) => work(log, { filter, onBytes, onProblem }));
}

export function onProblem(message: string): void {
  warn(`warning: ${message}`);
}

function timeOf(flag: string, text: string | undefined, edge: "start" | "end"): number | undefined {
  try {
    return text === undefined ? undefined : parseTime(text, edge);
  } catch (error) {
    throw new UsageError(`${flag}: cannot read "${text}" as a time. ${(error as Error).message}`);
  }
}
