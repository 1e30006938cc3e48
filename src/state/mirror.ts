import { type Cipher, ID_LENGTH } from "./cipher.ts";
import { StateUnavailable } from "./errors.ts";
import type { Watcher } from "./shared.ts";
import { type Command, type Entry, type Outcome, Tables } from "./tables.ts";

/** What a back end provides: one order of records, which it feeds to the mirror of every process. */
export interface Log {
  current(): Promise<void> | undefined;
  /** Resolves once this process's mirror has applied the record. */
  append(record: string): Promise<void>;
  /** Resolves once every other mirror will apply what this one has before it is read again. */
  spread(durable: boolean): Promise<void>;
  close(): Promise<void>;
}

const MIN_COMPACTED_SIZE = 2 ** 20;

/** A log is replaced by a snapshot at twice the size of the last one, so that compacting costs no more than writing. */
export function isWorthCompacting(recordsSize: number, snapshotSize: number): boolean {
  return recordsSize > Math.max(MIN_COMPACTED_SIZE, 2 * snapshotSize);
}

/** This process's copy of the tables, kept by applying the log's records. */
export class Mirror {
  readonly tables = new Tables((before, after) => this.#changed(before, after));
  /** Goes up whenever a durable entry changes. */
  durableChanges = 0;
  readonly #cipher: Cipher;
  readonly #onError: (error: Error) => void;
  readonly #watchers = new Map<string, Set<Watcher>>();
  readonly #awaited = new Map<string, Outcome[] | undefined>();
  readonly #changes: [table: string, key: string, value: string | undefined][] = [];

  constructor(cipher: Cipher, onError: (error: Error) => void) {
    this.#cipher = cipher;
    this.#onError = onError;
  }

  snapshot(entries: readonly Entry[] = this.tables.list()): string {
    return this.#cipher.seal(entries);
  }

  load(snapshot: string): void {
    this.tables.replaceAll(this.#cipher.open(snapshot));
  }

  recordOf(commands: readonly Command[]): string {
    return this.#cipher.seal({ now: Date.now(), commands });
  }

  apply(record: string): void {
    const { now, commands } = this.#cipher.open<{ now: number; commands: Command[] }>(record);
    const outcomes = commands.map((command) => this.tables.apply(command, now));
    const id = record.slice(0, ID_LENGTH);
    if (this.#awaited.has(id)) this.#awaited.set(id, outcomes);
  }

  /** A command's outcome depends on its place in the log, so it is known only when the record comes back. */
  async submit(log: Log, commands: readonly Command[]): Promise<Outcome[]> {
    const record = this.recordOf(commands);
    const id = record.slice(0, ID_LENGTH);
    this.#awaited.set(id, undefined);
    try {
      await log.append(record);
      const outcomes = this.#awaited.get(id);
      if (!outcomes) throw new StateUnavailable("a write to the shared state was not confirmed");
      return outcomes;
    } finally {
      this.#awaited.delete(id);
    }
  }

  watch(table: string, watcher: Watcher): () => void {
    const watchers = this.#watchers.get(table) ?? new Set();
    this.#watchers.set(table, watchers.add(watcher));
    return () => {
      if (watchers.delete(watcher) && watchers.size === 0) this.#watchers.delete(table);
    };
  }

  /** Tells the watchers. A log calls it between reads, since a watcher may itself read or write. */
  notify(): void {
    if (this.#changes.length === 0) return;
    for (const [table, key, value] of this.#changes.splice(0)) {
      // A value that was overwritten since is skipped, so that a watcher's last word is always the present one.
      if (this.tables.find(table, key)?.value !== value) continue;
      for (const watcher of this.#watchers.get(table) ?? []) {
        try {
          watcher(key, value);
        } catch (error) {
          this.#onError(error as Error);
        }
      }
    }
  }

  #changed(before: Entry | undefined, after: Entry | undefined): void {
    const entry = after ?? before;
    if (!entry || (before?.value === after?.value && before?.expires === after?.expires)) return;
    if (before?.durable || after?.durable) this.durableChanges++;
    if (this.#watchers.get(entry.table)?.size) this.#changes.push([entry.table, entry.key, after?.value]);
  }
}
