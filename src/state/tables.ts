import type { WriteOptions } from "./shared.ts";
import { waitIn, withEvent } from "./window.ts";

export interface Entry {
  readonly table: string;
  readonly key: string;
  readonly value: string;
  readonly written: number;
  readonly expires?: number | undefined;
  readonly group?: string | undefined;
  readonly durable?: boolean | undefined;
}

export interface Write extends WriteOptions {
  readonly op: "write";
  readonly table: string;
  readonly key: string;
  readonly value: string | undefined;
  /** `null` expects no entry. */
  readonly expected?: string | null;
}

interface Count {
  readonly op: "count";
  readonly table: string;
  readonly key: string;
  readonly limit: number;
  readonly window: number;
}

export type Command =
  Write | Count | { readonly op: "sweep" } | { readonly op: "restore"; readonly entries: readonly Entry[] };

/** A number is a count's wait. */
export type Outcome = "done" | "differs" | "group full" | "table full" | number;

interface Table {
  readonly entries: Map<string, Entry>;
  /** Keys, longest unwritten first. */
  readonly groups: Map<string, Set<string>>;
  size: number;
}

// For each table, so that a flood of one kind leaves room for a revocation.
const MAX_TABLE_SIZE = 32 * 2 ** 20;
const ENTRY_OVERHEAD = 128;

/** The state machine. It reads no clock, so every process that applies the same commands holds the same tables. */
export class Tables {
  readonly #tables = new Map<string, Table>();
  readonly #onChange: (before: Entry | undefined, after: Entry | undefined) => void;

  constructor(onChange: (before: Entry | undefined, after: Entry | undefined) => void) {
    this.#onChange = onChange;
  }

  find(table: string, key: string): Entry | undefined {
    return this.#tables.get(table)?.entries.get(key);
  }

  /** Lapsed entries are among them until a sweep. */
  list(table?: string): Entry[] {
    if (table === undefined) return [...this.#tables.keys()].flatMap((name) => this.list(name));
    return [...(this.#tables.get(table)?.entries.values() ?? [])];
  }

  replaceAll(entries: readonly Entry[]): void {
    const kept = new Set(entries.map(({ table, key }) => this.find(table, key)));
    for (const entry of this.list()) if (!kept.has(entry)) this.#remove(entry);
    for (const entry of entries) this.#store(entry);
  }

  apply(command: Command, now: number): Outcome {
    if (command.op === "write") return this.#write(command, now);
    if (command.op === "count") return this.#count(command, now);
    if (command.op === "sweep") {
      for (const entry of this.list()) if (hasLapsed(entry, now)) this.#remove(entry);
    } else {
      for (const entry of command.entries) {
        if (entry.written > (this.find(entry.table, entry.key)?.written ?? 0)) this.#store(entry);
      }
    }
    return "done";
  }

  #write({ table, key, value, expected, expires, group, durable }: Write, now: number): Outcome {
    const old = this.find(table, key);
    if (expected !== undefined && expected !== (valueAt(old, now) ?? null)) return "differs";
    if (value === undefined) {
      if (old) this.#remove(old);
      return "done";
    }
    const written = Math.max(now, (old?.written ?? 0) + 1);
    const entry = { table, key, value, written, expires, group: group?.name, durable };
    const { size, groups } = this.#table(table);
    if (size - sizeOf(old) + sizeOf(entry) > MAX_TABLE_SIZE) return "table full";
    const members = group && groups.get(group.name);
    if (group && members && !members.has(key) && members.size >= group.max) {
      const leaver = this.#leaver(table, members, group.evict, now);
      if (!leaver) return "group full";
      this.#remove(leaver);
    }
    this.#store(entry);
    return "done";
  }

  #leaver(table: string, members: Set<string>, evict: boolean | undefined, now: number): Entry | undefined {
    for (const key of members) {
      const entry = this.find(table, key);
      if (entry && (evict || hasLapsed(entry, now))) return entry;
    }
    return undefined;
  }

  #count({ table, key, limit, window }: Count, now: number): Outcome {
    const stored = this.find(table, key)?.value;
    const wait = waitIn(stored, now, limit, window);
    if (wait > 0) return wait;
    return this.#write({ op: "write", table, key, value: withEvent(stored, now, window), expires: now + window }, now);
  }

  #store(entry: Entry): void {
    const table = this.#table(entry.table);
    const old = table.entries.get(entry.key);
    if (old) this.#unlist(old);
    table.entries.set(entry.key, entry);
    table.size += sizeOf(entry);
    if (entry.group !== undefined) {
      table.groups.set(entry.group, (table.groups.get(entry.group) ?? new Set<string>()).add(entry.key));
    }
    this.#onChange(old, entry);
  }

  #remove(entry: Entry): void {
    this.#unlist(entry);
    // Each cookie jar has a table of its own, so empty ones must not stay.
    if (this.#tables.get(entry.table)?.entries.size === 0) this.#tables.delete(entry.table);
    this.#onChange(entry, undefined);
  }

  #unlist(entry: Entry): void {
    const table = this.#table(entry.table);
    table.entries.delete(entry.key);
    table.size -= sizeOf(entry);
    if (entry.group === undefined) return;
    const members = table.groups.get(entry.group);
    members?.delete(entry.key);
    if (members?.size === 0) table.groups.delete(entry.group);
  }

  #table(name: string): Table {
    const table = this.#tables.get(name) ?? { entries: new Map(), groups: new Map(), size: 0 };
    this.#tables.set(name, table);
    return table;
  }
}

export function hasLapsed({ expires }: Entry, now: number): boolean {
  return expires !== undefined && expires <= now;
}

export function valueAt(entry: Entry | undefined, now: number): string | undefined {
  return entry && !hasLapsed(entry, now) ? entry.value : undefined;
}

function sizeOf(entry: Entry | undefined): number {
  return entry ? entry.key.length + entry.value.length + ENTRY_OVERHEAD : 0;
}
