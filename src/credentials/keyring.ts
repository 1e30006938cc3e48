import { LRUCache } from "lru-cache";
import { credentialsAt } from "../rules/bindings.ts";
import type { Origin } from "../rules/target.ts";
import type { Snapshot } from "../rules/types.ts";
import { Needles } from "../secrets/needles.ts";
import type { Secret } from "../secrets/secret.ts";
import { SHORTEST_MASKED } from "../secrets/spellings.ts";
import type { Lineage } from "./generation.ts";
import { CredentialRecord } from "./record.ts";

/** Each file that is being read takes a descriptor. */
const READ_AT_ONCE = 32;

/** The records of one snapshot. Those that a reload left unchanged keep their generation. */
export class Keyring {
  readonly #snapshot: Snapshot;
  readonly #lineage: Lineage;
  readonly #records = new Map<string, CredentialRecord>();
  readonly #otherSecrets: readonly Secret[];
  readonly #byOrigin = cacheOfNeedles();
  /** Many origins have the same records, and needles for a hundred secrets take a millisecond or two to make. */
  readonly #byRecords = cacheOfNeedles();
  #all: Needles | undefined;
  #secretsSeen = 0;

  /** `otherSecrets` belong to no record, and are only kept out of the log. */
  constructor(snapshot: Snapshot, lineage: Lineage, otherSecrets: readonly Secret[], before?: Keyring) {
    this.#snapshot = snapshot;
    this.#otherSecrets = otherSecrets;
    this.#lineage = lineage;
    for (const [name, definition] of snapshot.credentials) {
      this.#records.set(
        name,
        new CredentialRecord(name, definition, this.#lineage, before ? before.#records.get(name) : undefined),
      );
    }
    for (const [name, record] of before ? before.#records : []) if (!this.#records.has(name)) record.retire();
  }

  /** Reads the secrets that need no command, so that a request is bound to them as it is decided. Gives warnings. */
  async preload(): Promise<string[]> {
    const unread = [...this.#records].filter(([, record]) => !record.runsCommand);
    const warnings: string[] = [];
    while (unread.length > 0) {
      const reading = unread.splice(0, READ_AT_ONCE).map(([name, record]) => warningsAbout(name, record));
      warnings.push(...(await Promise.all(reading)).flat());
    }
    return warnings;
  }

  record(name: string): CredentialRecord {
    const record = this.#records.get(name);
    if (!record) throw new Error(`the snapshot has no credential "${name}"`);
    return record;
  }

  /** The secrets of every record that a rule binds to `origin`, as far as they have been read. */
  secretsAt(origin: Origin): Needles {
    this.#forgetIfStale();
    let needles = this.#byOrigin.get(origin.text);
    if (!needles) {
      needles = this.#secretsOf(credentialsAt(this.#snapshot, origin));
      this.#byOrigin.set(origin.text, needles);
    }
    return needles;
  }

  allSecrets(): Needles {
    this.#forgetIfStale();
    this.#all ??= this.#secretsOf([...this.#records.keys()], this.#otherSecrets);
    return this.#all;
  }

  #secretsOf(names: readonly string[], others: readonly Secret[] = []): Needles {
    const key = JSON.stringify([names, others.length]);
    let needles = this.#byRecords.get(key);
    if (!needles) {
      needles = new Needles([...others, ...names.flatMap((name) => this.record(name).secrets)]);
      this.#byRecords.set(key, needles);
    }
    return needles;
  }

  #forgetIfStale(): void {
    if (this.#secretsSeen === this.#lineage.secretsSeen) return;
    this.#secretsSeen = this.#lineage.secretsSeen;
    this.#byOrigin.clear();
    this.#byRecords.clear();
    this.#all = undefined;
  }
}

/** Bounded by size, since `max` would set all its room aside at each reload. */
function cacheOfNeedles(): LRUCache<string, Needles> {
  return new LRUCache({ maxSize: 4096, sizeCalculation: () => 1 });
}

async function warningsAbout(name: string, record: CredentialRecord): Promise<string[]> {
  try {
    const short = (await record.current()).secrets().some((secret) => secret.byteLength < SHORTEST_MASKED);
    return short ? [`credential "${name}": a secret under ${SHORTEST_MASKED} characters cannot be masked`] : [];
  } catch (error) {
    return [(error as Error).message];
  }
}
