import { setImmediate as nextTurn } from "node:timers/promises";
import { StateUnavailable } from "./errors.ts";
import { lease } from "./lease.ts";
import type { Log, Mirror } from "./mirror.ts";
import type { SharedState } from "./shared.ts";
import { type Command, hasLapsed, type Outcome, valueAt, type Write } from "./tables.ts";
import { waitIn } from "./window.ts";

const MAX_VALUE_LENGTH = 16 * 2 ** 20;
const MAX_BATCH_LENGTH = 2 ** 20;
const SWEEP_MS = 30_000;

interface Batch {
  readonly commands: Command[];
  readonly outcomes: Promise<Outcome[]>;
  length: number;
}

/** The operations, the same over either log: reads come from the mirror, and writes are commands in the log. */
export function replicaOf(mirror: Mirror, log: Log): SharedState {
  const { tables } = mirror;
  const unfinished = new Set<Promise<unknown>>();
  let batch: Batch | undefined;

  /** The commands of one turn of the event loop share a record. */
  async function submit(command: Command, length = 0): Promise<Outcome | undefined> {
    if (!batch || batch.length > MAX_BATCH_LENGTH) batch = newBatch();
    batch.length += length;
    const index = batch.commands.push(command) - 1;
    const outcome = (await batch.outcomes)[index];
    if (outcome === "table full") throw new StateUnavailable("a table of the shared state is full");
    return outcome;
  }

  function newBatch(): Batch {
    const commands: Command[] = [];
    const outcomes = nextTurn().then(async () => {
      if (batch?.commands === commands) batch = undefined;
      try {
        return await mirror.submit(log, commands);
      } finally {
        unfinished.delete(outcomes);
      }
    });
    unfinished.add(outcomes);
    return { commands, outcomes, length: 0 };
  }

  async function write(command: Omit<Write, "op">): Promise<boolean> {
    const length = command.key.length + (command.value?.length ?? 0);
    if (length > MAX_VALUE_LENGTH) throw new StateUnavailable("a value is too large for the shared state");
    if ((await submit({ ...command, op: "write" }, length)) !== "done") return false;
    await log.spread(command.durable ?? false);
    return true;
  }

  const sweeper = setInterval(() => {
    const now = Date.now();
    // The next sweep makes up for one that fails.
    if (tables.list().some((entry) => hasLapsed(entry, now))) submit({ op: "sweep" }).catch(() => {});
  }, SWEEP_MS).unref();

  const state: SharedState = {
    current: () => log.current(),
    get(table, key) {
      const entry = tables.find(table, key);
      return entry && valueAt(entry, Date.now());
    },
    entries(table) {
      const now = Date.now();
      return tables.list(table).flatMap((entry) => (hasLapsed(entry, now) ? [] : [[entry.key, entry.value]]));
    },
    watch: (table, watcher) => mirror.watch(table, watcher),
    async put(table, key, value, options) {
      if (!(await write({ ...options, table, key, value }))) throw new StateUnavailable(`too many entries in ${table}`);
    },
    delete: async (table, key, options) => void (await write({ ...options, table, key, value: undefined })),
    swap: (table, key, expected, value, options) =>
      write({ ...options, table, key, value, expected: expected ?? null }),
    async count(table, key, limit, window) {
      // Events only ever add up, so a flood past the limit is refused without a write.
      const wait = waitIn(state.get(table, key), Date.now(), limit, window);
      const outcome = wait || (await submit({ op: "count", table, key, limit, window }));
      return typeof outcome === "number" ? outcome : 0;
    },
    lease: (name, ttl, work) => lease(state, name, ttl, work),
    async close() {
      clearInterval(sweeper);
      await Promise.allSettled(unfinished);
      await log.close();
    },
  };
  return state;
}
