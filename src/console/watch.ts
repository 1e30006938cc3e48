import type { Recorded } from "../audit/exchange.ts";
import { followExchanges } from "../audit/reader.ts";
import { findLog } from "../audit/source.ts";
import { type Verification, type VerifyOptions, verifyLog } from "../audit/verify.ts";
import { type Catalog, createCatalog } from "./catalog.ts";

const MAX_PROBLEMS = 20;
const RECHECK_MS = 5000;
/** A growing log is verified again only so often that this takes a twentieth of the time. */
const REST_FACTOR = 20;

export interface LogStatus {
  readonly path: string;
  /** Grows whenever the catalog changes. */
  readonly version: number;
  /** The share that has been read, until the end is first reached. */
  readonly loading: number | undefined;
  readonly problems: readonly string[];
  readonly verifying: boolean;
  /** `time` is when the check began. */
  readonly chain: (Verification & { readonly time: number }) | undefined;
}

export interface WatchedLog {
  readonly catalog: Catalog;
  status(): LogStatus;
  verify(): Promise<void>;
}

/** Reads the log into a catalog, follows it and verifies it, until the signal. */
export function watchLog(path: string, trust: () => VerifyOptions, signal: AbortSignal): WatchedLog {
  const catalog = createCatalog();
  const problems = new Set<string>();
  const { size } = findLog(path);
  let read = 0;
  let isLoaded = false;
  let chain: LogStatus["chain"];
  let verifying: Promise<void> | undefined;
  let checked = { size: -1, again: 0 };

  function onProblem(message: string): void {
    if (problems.size < MAX_PROBLEMS) problems.add(message);
  }

  async function check(): Promise<void> {
    const time = Date.now();
    try {
      const log = findLog(path);
      checked.size = log.size;
      chain = { ...(await verifyLog(log, trust())), time };
    } catch (error) {
      const problem = { kind: "unreadable", message: (error as Error).message } as const;
      chain = { ok: false, signers: [], confirmed: false, chains: [], problems: [problem], notes: [], time };
    }
    checked = { ...checked, again: Date.now() + Math.max(RECHECK_MS, (Date.now() - time) * REST_FACTOR) };
  }

  function verify(): Promise<void> {
    verifying ??= check().finally(() => {
      verifying = undefined;
    });
    return verifying;
  }

  function onCaughtUp(unfinished: Recorded[]): void {
    unfinished.forEach(catalog.add);
    isLoaded = true;
    if (Date.now() >= checked.again && findLog(path).size !== checked.size) void verify();
  }

  function onBytes(count: number): void {
    read += count;
  }

  async function follow(): Promise<void> {
    for await (const batch of followExchanges(path, { signal, onProblem, onCaughtUp, onBytes })) {
      if (signal.aborted) return;
      batch.forEach(catalog.add);
    }
  }

  follow().catch((error: Error) => {
    problems.add(`Reading stopped, so the log is not shown whole: ${error.message}`);
    isLoaded = true;
    return verify();
  });

  function status(): LogStatus {
    const loading = isLoaded ? undefined : Math.min(read / (size || 1), 1);
    const version = catalog.columns.time.length;
    return { path, version, loading, problems: [...problems], verifying: verifying !== undefined, chain };
  }

  return { catalog, status, verify };
}
