import { Refused } from "../rules/refusal.ts";
import type { CredentialDefinition } from "../rules/types.ts";
import type { Secret } from "../secrets/secret.ts";
import { readSecret } from "../secrets/sources.ts";
import { Generation, generationId } from "./generation.ts";
import { sourcesOf } from "./schemes/index.ts";

/** A failure stands this long, so that a busy agent cannot start a failing command for each request. */
const RETRY_AFTER_MS = 1000;

/** What the records of every snapshot in a process have in common. */
export interface Lineage {
  readonly fingerprintKey: Buffer;
  /** Goes up whenever there is a new secret to look out for. */
  secretsSeen: number;
}

/** One entry under `credentials`, for as long as one snapshot is in use. */
export class CredentialRecord {
  readonly #name: string;
  readonly #definition: CredentialDefinition;
  readonly #lineage: Lineage;
  #latest: Generation | undefined;
  /** An origin may still echo the secret from before a rotation, and it may still be valid. */
  #formerSecrets: readonly Secret[];
  #current: Generation | Promise<Generation> | undefined;
  #validUntil = 0;

  constructor(name: string, definition: CredentialDefinition, lineage: Lineage, before: CredentialRecord | undefined) {
    this.#name = name;
    this.#definition = definition;
    this.#lineage = lineage;
    this.#latest = before ? before.#latest : undefined;
    this.#formerSecrets = before ? before.#formerSecrets : [];
  }

  /** Whether reading its secrets runs a program, which is left until a request needs them. */
  get runsCommand(): boolean {
    return sourcesOf(this.#definition).some((source) => "command" in source);
  }

  get secrets(): readonly Secret[] {
    return [...(this.#latest?.secrets ?? []), ...this.#formerSecrets];
  }

  isLatest(generation: Generation): boolean {
    return generation === this.#latest;
  }

  /** Reads the secrets once, however many requests wait. It rejects with `credential_unavailable`. */
  current(): Generation | Promise<Generation> {
    if (!this.#current || (this.#validUntil !== Number.POSITIVE_INFINITY && this.#validUntil <= Date.now())) {
      this.#validUntil = Number.POSITIVE_INFINITY;
      this.#current = this.#load();
    }
    return this.#current;
  }

  async #load(): Promise<Generation> {
    try {
      const reading = sourcesOf(this.#definition).map(async (source) => [source, await readSecret(source)] as const);
      const secrets = new Map(await Promise.all(reading));
      const id = generationId(this.#lineage.fingerprintKey, this.#name, this.#definition, secrets);
      if (this.#latest?.id !== id) {
        const lineage = this.#lineage;
        const next = new Generation(id, this.#definition, secrets, () => lineage.secretsSeen++);
        this.#formerSecrets = this.#latest?.secrets ?? [];
        this.#latest = next;
        lineage.secretsSeen++;
      }
      this.#current = this.#latest;
      return this.#latest;
    } catch (error) {
      this.#validUntil = Date.now() + RETRY_AFTER_MS;
      throw new Refused(
        "credential_unavailable",
        `Postern cannot read the credential "${this.#name}". Retrying will not help until an operator fixes it.`,
        `credential "${this.#name}": ${(error as Error).message}`,
      );
    }
  }
}
