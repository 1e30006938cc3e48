import { Refused } from "../rules/refusal.ts";
import type { CredentialDefinition } from "../rules/types.ts";
import type { Secret } from "../secrets/secret.ts";
import { createGeneration, type Generation, generationId, type Lineage } from "./generation.ts";

/** A failure stands this long, so that a busy agent cannot start a failing command for each request. */
const RETRY_AFTER_MS = 1000;
const FOR_EVER = Number.POSITIVE_INFINITY;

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
    return this.#definition.sources.some((source) => "command" in source);
  }

  get secrets(): readonly Secret[] {
    return [...(this.#latest?.secrets() ?? []), ...this.#formerSecrets];
  }

  /** The rules no longer have this record. */
  retire(): void {
    this.#latest?.retire();
  }

  isLatest(generation: Generation): boolean {
    return generation === this.#latest;
  }

  /** Reads the secrets once, however many requests wait. It rejects with `credential_unavailable`. */
  current(): Generation | Promise<Generation> {
    if (!this.#current || (this.#validUntil !== FOR_EVER && this.#validUntil <= Date.now())) {
      this.#validUntil = FOR_EVER;
      this.#current = this.#load();
    }
    return this.#current;
  }

  async #load(): Promise<Generation> {
    const [name, definition, lineage] = [this.#name, this.#definition, this.#lineage];
    const { sources } = definition;
    try {
      const secrets = new Map(await Promise.all(sources.map(async (it) => [it, await lineage.read(it)] as const)));
      const id = generationId(lineage.fingerprintKey, name, definition, secrets);
      if (this.#latest?.id !== id) {
        const next = await createGeneration(id, name, definition, secrets, lineage);
        this.#formerSecrets = this.#latest?.secrets() ?? [];
        this.#latest?.retire();
        this.#latest = next;
        lineage.secretsSeen++;
      }
      this.#validUntil = Math.min(...[...secrets.values()].map(({ expires }) => expires ?? FOR_EVER));
      this.#current = this.#latest;
      return this.#latest;
    } catch (error) {
      this.#validUntil = Date.now() + RETRY_AFTER_MS;
      throw unavailable(name, error);
    }
  }
}

/** Refusals that are about the request or Postern. Any other is about a token endpoint, and would be taken for the origin's. */
const PASSED_ON = /^(?:bad_request|overloaded|body_\w+|\w+_unavailable)$/;

export function unavailable(name: string, cause: unknown): Refused {
  if (cause instanceof Refused && PASSED_ON.test(cause.code)) return cause;
  return new Refused(
    "credential_unavailable",
    `Postern cannot get the credential "${name}". Retrying will not help until an operator fixes it.`,
    `credential "${name}": ${(cause as Error).message}`,
  );
}
