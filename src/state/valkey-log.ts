import { setTimeout as sleep } from "node:timers/promises";
import type { Secret } from "../secrets/secret.ts";
import { StateUnavailable } from "./errors.ts";
import { isWorthCompacting, type Log, type Mirror } from "./mirror.ts";
import type { Entry } from "./tables.ts";
import { type Connection, connect } from "./valkey-connection.ts";
import { loadCopy, saveCopy } from "./valkey-copy.ts";
import { LEASE_MS, type Position } from "./valkey-script.ts";

const HEARTBEAT_MS = 200;
const SAVE_MS = 1000;
const LONGEST_WAIT_MS = 3 * LEASE_MS;
// The lease ends a little sooner here than on the server, whose clock may run faster.
const TRUSTED_MS = 0.9 * LEASE_MS;

/**
 * The log in Valkey or Redis. A mirror may be read without asking only while it holds a lease, and a write waits until
 * every leaseholder has applied it or lost its lease. If the server loses records, the mirrors write theirs back.
 */
export class ValkeyLog implements Log {
  readonly #mirror: Mirror;
  readonly #copyPath: string;
  readonly #onError: (error: Error) => void;
  readonly #emptySnapshot: string;
  readonly #outbox: string[] = [];
  #timers: NodeJS.Timeout[] = [];
  #connection: Connection | undefined;
  #position: Position;
  #intent: "load" | "follow" = "load";
  /** What the mirror held when the epoch changed, until the server has it again. */
  #rescued: readonly Entry[] = [];
  #trustedUntil = 0;
  #appliedEverywhere = 0;
  #shouldCompact = false;
  #saved: string;
  #failure: StateUnavailable | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #queued: Promise<void> | undefined;

  constructor(copyPath: string, mirror: Mirror, onError: (error: Error) => void, mayBegin: boolean) {
    this.#mirror = mirror;
    this.#copyPath = copyPath;
    this.#onError = onError;
    this.#emptySnapshot = mayBegin ? mirror.snapshot([]) : "";
    this.#position = loadCopy(copyPath, mirror) ?? { epoch: "", sequence: 0, last: "" };
    this.#saved = this.#copyVersion();
  }

  async start(url: Secret): Promise<void> {
    this.#connection = await connect(
      url,
      () => this.#syncSoon(),
      () => (this.#trustedUntil = 0),
    );
    this.#timers = [setInterval(() => this.#syncSoon(), HEARTBEAT_MS), setInterval(() => this.#save(), SAVE_MS)];
    await this.#sync().catch(() => {});
  }

  current(): Promise<void> | undefined {
    if (this.#isTrusted()) return undefined;
    if (this.#failure) throw this.#failure;
    return this.#syncUntil(() => this.#isTrusted());
  }

  async append(record: string): Promise<void> {
    await this.current();
    this.#outbox.push(record);
    await this.#sync();
  }

  spread(): Promise<void> {
    const { sequence } = this.#position;
    // A new epoch may count from lower down.
    return this.#syncUntil(
      () => this.#isTrusted() && this.#appliedEverywhere >= Math.min(sequence, this.#position.sequence),
    );
  }

  async close(): Promise<void> {
    for (const timer of this.#timers) clearInterval(timer);
    const connection = this.#connection;
    this.#connection = undefined;
    await this.#running;
    this.#trustedUntil = 0;
    this.#failure = new StateUnavailable("the shared state is closed");
    this.#save();
    // If this fails, the lease runs out instead.
    const request = { ...this.#position, intent: "leave", emptySnapshot: this.#emptySnapshot } as const;
    await connection?.sync(request, "", []).catch(() => {});
    connection?.close();
  }

  #isTrusted(): boolean {
    return performance.now() < this.#trustedUntil;
  }

  async #syncUntil(isDone: () => boolean): Promise<void> {
    const deadline = performance.now() + LONGEST_WAIT_MS;
    for (let attempt = 0; !isDone(); attempt++) {
      if (performance.now() > deadline) throw new StateUnavailable("the cluster did not settle in time");
      if (attempt > 1) await sleep(Math.min(attempt, 50));
      await this.#sync();
    }
  }

  /** `#round` reports the failure. */
  #syncSoon(): void {
    this.#sync().catch(() => {});
  }

  /** One round runs at a time. All who ask meanwhile share the next. */
  #sync(): Promise<void> {
    if (!this.#queued) {
      this.#queued = this.#running.then(() => {
        this.#queued = undefined;
        return this.#round(this.#outbox.splice(0));
      });
      this.#running = this.#queued.catch(() => {});
    }
    return this.#queued;
  }

  async #round(records: readonly string[]): Promise<void> {
    const connection = this.#connection;
    if (!connection) throw new StateUnavailable("the shared state is closed");
    try {
      while (!(await this.#exchange(connection, records)));
      this.#failure = undefined;
    } catch (error) {
      if (!this.#failure) this.#onError(error as Error);
      this.#trustedUntil = 0;
      this.#failure = error as StateUnavailable;
      throw error;
    }
    this.#mirror.notify();
  }

  /** Gives false if the mirror had to be loaded afresh, in which case nothing was appended. */
  async #exchange(connection: Connection, records: readonly string[]): Promise<boolean> {
    const mirror = this.#mirror;
    const asked = performance.now();
    const request = { ...this.#position, intent: this.#intent, emptySnapshot: this.#emptySnapshot };
    const restoring = this.#rescued.length > 0 && this.#intent === "follow";
    const sent = restoring ? [mirror.recordOf([{ op: "restore", entries: this.#rescued }]), ...records] : records;
    const compacted = this.#shouldCompact && this.#intent === "follow" && records.length > 0 ? mirror.snapshot() : "";
    const reply = await connection.sync(request, compacted, sent);
    const [epoch, sequence, last, snapshot, news, leased, applied, recordsSize, snapshotSize] = reply;

    this.#trustedUntil = 0;
    if (epoch !== request.epoch && this.#rescued.length === 0) this.#rescued = mirror.tables.list();
    // If a record cannot be read, the mirror stops renewing its lease and so holds up no writer.
    this.#intent = "load";
    if (snapshot) mirror.load(snapshot);
    for (const record of news) mirror.apply(record);
    this.#intent = "follow";
    this.#position = { epoch, sequence, last };
    if (request.epoch && epoch !== request.epoch) {
      this.#onError(new Error("the cluster's server lost data; writing back what this process knows"));
    }
    if (snapshot) return false;

    this.#rescued = [];
    this.#appliedEverywhere = applied;
    this.#shouldCompact = isWorthCompacting(recordsSize, snapshotSize);
    if (leased) this.#trustedUntil = asked + TRUSTED_MS;
    // Their writers are waiting to hear that these were applied.
    if (news.length > sent.length) this.#syncSoon();
    return true;
  }

  #save(): void {
    if (this.#intent === "load" || this.#rescued.length > 0 || this.#saved === this.#copyVersion()) return;
    this.#saved = this.#copyVersion();
    try {
      saveCopy(this.#copyPath, this.#mirror, this.#position);
    } catch (error) {
      this.#onError(error as Error);
    }
  }

  #copyVersion(): string {
    return `${this.#position.epoch} ${this.#mirror.durableChanges}`;
  }
}
