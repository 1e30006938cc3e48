import type { KeyObject } from "node:crypto";
import { type RefusalCode, Refused } from "../rules/refusal.ts";
import type { Snapshot } from "../rules/types.ts";
import type { Capture } from "./capture.ts";
import { type AuditSettings, type Entry, openChain, WriteFailure } from "./chain.ts";
import type { HopIntent, Intent, Outcome } from "./entries.ts";
import type { Checkpoint } from "./format.ts";
import { createTally } from "./tally.ts";

const DEFAULT_SETTINGS: AuditSettings = { maxFileSize: 64 * 1024 * 1024, retention: undefined };
const LAZY_MS = 100;
/** More would outlive the young generation while they wait. */
const MOST_OUTCOMES = 256;
/** Leaves the disk some of the second within which a record is synced. */
const CHECKPOINT_MS = 800;
/** How many outcomes wait in memory for a full disk. */
const MAX_WAITING = 65_536;

export interface AuditLogOptions {
  readonly folder: string;
  /** Ed25519, private. */
  readonly signingKey: KeyObject;
  refusalsPerSecond(): number;
  settings?(): AuditSettings;
  /** Called once the checkpoint is on disk. */
  onCheckpoint(checkpoint: Checkpoint): void;
  /** A log that cannot be written is reported once, until it has recovered. */
  onError(error: Error): void;
}

export interface AuditLog {
  /**
   * Resolves once the kernel has the record. If it rejects, with `audit_unavailable`, the log has noted that refusal
   * itself and ignores a later `end` or `refuse` for the exchange. One that is `alone` is written at once, with no promise
   * unless that fails.
   */
  begin(intent: Intent, snapshot: Snapshot, alone?: boolean): Promise<void> | undefined;
  hop(hop: HopIntent, snapshot: Snapshot): Promise<void>;
  /** Written within `LAZY_MS`. A capture is too large to wait in memory for a full disk, and is dropped then. */
  end(outcome: Outcome, capture?: Capture): void;
  /** For an exchange that was refused before `begin`. A flood of these is logged as counts. */
  refuse(intent: Intent, outcome: Outcome, snapshot: Snapshot): void;
  writable(): boolean;
  close(): Promise<void>;
}

interface Queued extends Entry {
  readonly kind: "intent" | "hop" | "refusal" | "keep";
  readonly intent: Intent | undefined;
  readonly code: RefusalCode | undefined;
}

/** The one promise shared by all who wait for the next write. */
interface Batch {
  readonly written: Promise<void>;
  settle(refusal?: Refused): void;
}

export function openAuditLog(options: AuditLogOptions): AuditLog {
  const chain = openChain({ ...options, settings: options.settings ?? (() => DEFAULT_SETTINGS) });
  const tally = createTally();
  /** Exchanges whose `begin` was rejected. */
  const turnedAway = new Set<string>();
  let queue: Queued[] = [];
  let outcomes: Outcome[] = [];
  let batch: Batch | undefined;
  let lazy: NodeJS.Timeout | undefined;
  let failure: Error | undefined;
  let lostOutcomes = 0;
  let closing: Promise<void> | undefined;
  let announcing: Promise<void> | undefined;
  const ticker = setInterval(tick, CHECKPOINT_MS).unref();

  function keep(body: string): void {
    queue.push({ body, snapshot: undefined, kind: "keep", intent: undefined, code: undefined });
  }

  function fail(error: Error): void {
    if (!failure) options.onError(error);
    failure = error;
  }

  /** Gives the refusal for those whose records could not be written. */
  function flush(): Refused | undefined {
    const entries = queue;
    const waiting = batch;
    let written = 0;
    queue = [];
    batch = undefined;
    try {
      // A full disk is tried with one entry, so that each try does not hash the whole backlog.
      if (failure && entries.length > 1) {
        chain.append(entries.slice(0, 1));
        written = 1;
      }
      chain.append(written ? entries.slice(written) : entries);
      if (entries.length > 0) failure = undefined;
      waiting?.settle();
      return undefined;
    } catch (error) {
      fail(error as Error);
      salvage(entries, written + (error instanceof WriteFailure ? error.kept : 0));
      const refusal = unavailable((error as Error).message);
      waiting?.settle(refusal);
      return refusal;
    }
  }

  function salvage(entries: readonly Queued[], written: number): void {
    for (const [index, entry] of entries.entries()) {
      const { kind, intent, code } = entry;
      if (index >= written && kind === "keep") queue.push(entry);
      if (!intent) continue;
      if (index >= written) tally.count(intent, code);
      if (kind !== "intent") continue;
      if (index < written) keep(`{"outcome":${JSON.stringify(unsent(intent.id))}`);
      if (turnedAway.size >= MAX_WAITING) turnedAway.clear();
      turnedAway.add(intent.id);
    }
  }

  /** The exchanges that take this step together share one write. */
  function writeSoon(entry: Queued): Promise<void> {
    if (closing) return Promise.reject(unavailable("the audit log is closed"));
    queue.push(entry);
    if (!batch) process.nextTick(() => batch && flush());
    batch ??= newBatch();
    return batch.written;
  }

  function writeNow(entry: Queued): Promise<void> | undefined {
    queue.push(entry);
    const refusal = flush();
    return refusal && Promise.reject(refusal);
  }

  /** Nothing waits for an outcome, and many at once take less time each. */
  function queueOutcomes(): void {
    for (const outcome of outcomes) {
      if (failure && queue.length >= MAX_WAITING) lostOutcomes++;
      else keep(`{"outcome":${JSON.stringify(outcome)}`);
    }
    outcomes = [];
  }

  function writeLater(): void {
    lazy ??= setTimeout(() => {
      lazy = undefined;
      queueOutcomes();
      if (!failure && !closing && queue.length > 0) flush();
    }, LAZY_MS);
  }

  async function seal(final?: true): Promise<void> {
    queueOutcomes();
    if (failure) flush();
    // Counts go on adding up in place until there is room for them.
    if (!failure || queue.length === 0) {
      for (const count of tally.drain()) keep(`{"refusals":${JSON.stringify(count)}`);
      if (lostOutcomes > 0) keep(`{"lost":${JSON.stringify({ time: Date.now(), outcomes: lostOutcomes })}`);
      lostOutcomes = 0;
    }
    flush();
    let checkpoint: Checkpoint | undefined;
    try {
      checkpoint = chain.sign(final);
      if (!checkpoint) return;
    } catch (error) {
      fail(error as Error);
    }
    await chain.sync().then(() => checkpoint && options.onCheckpoint(checkpoint), fail);
  }

  function tick(): void {
    announcing ??= seal().finally(() => {
      announcing = undefined;
    });
  }

  async function shutDown(): Promise<void> {
    clearInterval(ticker);
    clearTimeout(lazy);
    await Promise.all([announcing, seal(true)]);
    chain.close();
  }

  flush();

  return {
    begin(intent, snapshot, alone) {
      const body = `{"intent":${JSON.stringify(intent)}`;
      const entry: Queued = { body, snapshot, kind: "intent", intent, code: "audit_unavailable" };
      return alone && !closing ? writeNow(entry) : writeSoon(entry);
    },
    hop(hop, snapshot) {
      const body = `{"hop":${JSON.stringify(hop)}`;
      return writeSoon({ body, snapshot, kind: "hop", intent: undefined, code: undefined });
    },
    end(outcome, capture) {
      if (turnedAway.size > 0 && turnedAway.delete(outcome.id)) return;
      if (capture && !failure) keep(`{"capture":${JSON.stringify(capture)}`);
      if (outcomes.push(outcome) >= MOST_OUTCOMES) queueOutcomes();
      writeLater();
    },
    refuse(intent, outcome, snapshot) {
      if (turnedAway.delete(intent.id)) return;
      const code = outcome.code ?? intent.code;
      if (failure || !tally.admits(intent, options.refusalsPerSecond())) return tally.count(intent, code);
      const body = `{"intent":${JSON.stringify(intent)},"outcome":${JSON.stringify(outcome)}`;
      // If the write fails, it is counted instead.
      writeSoon({ body, snapshot, kind: "refusal", intent, code }).catch(() => {});
    },
    writable: () => !failure,
    close() {
      closing ??= shutDown();
      return closing;
    },
  };
}

function newBatch(): Batch {
  let settle!: Batch["settle"];
  const written = new Promise<void>((resolve, reject) => {
    settle = (refusal) => (refusal ? reject(refusal) : resolve());
  });
  return { written, settle };
}

function unavailable(reason: string): Refused {
  return new Refused(
    "audit_unavailable",
    "Nothing was sent, because it could not be recorded. Tell the operator.",
    reason,
  );
}

function unsent(id: string): Partial<Outcome> {
  return {
    id,
    calls: [],
    status: 503,
    outcome: "refused",
    code: "audit_unavailable",
    bytesUp: 0,
    bytesDown: 0,
    durationMs: 0,
  };
}
