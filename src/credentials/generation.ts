import { createHmac } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { CredentialDefinition, SecretSource } from "../rules/types.ts";
import { Needles } from "../secrets/needles.ts";
import { Secret } from "../secrets/secret.ts";
import { Jar } from "./jar.ts";
import type { Scheme } from "./scheme.ts";
import { createScheme } from "./schemes/index.ts";

/** What one caller uses of a generation. Nothing in it is shared with another generation. */
export interface Account {
  /** Names its pools. */
  readonly owner: string;
  readonly jar: Jar | undefined;
}

export type Secrets = ReadonlyMap<SecretSource, Secret>;

const MOST_SESSIONS = 4096;

let accountsOpened = 0;

/** The same in every process that has the key, and no help in guessing the secret to anyone who has not. */
export function generationId(key: Buffer, name: string, definition: CredentialDefinition, secrets: Secrets): string {
  const values = [...secrets.values()].map((secret) => secret.reveal());
  return createHmac("sha256", key)
    .update(JSON.stringify([name, definition, values]))
    .digest("hex")
    .slice(0, 24);
}

/** A record with one value of its secrets, and all the state that was built up with that value. */
export class Generation {
  readonly id: string;
  readonly scheme: Scheme;
  /** Its own, and those that its scheme derived. */
  readonly secrets: Secret[];
  readonly #cookies: boolean;
  readonly #accounts: Account | LRUCache<string, Account>;
  #needles: Needles | undefined;

  constructor(id: string, definition: CredentialDefinition, secrets: Secrets, onNewSecret: () => void) {
    this.id = id;
    this.secrets = [...secrets.values()];
    this.#cookies = definition.cookies;
    // With no secret, a login lives in cookies alone, so sessions must not share them.
    this.#accounts = definition.type === "none" ? new LRUCache({ max: MOST_SESSIONS }) : this.#openAccount();
    this.scheme = createScheme(definition, {
      secret: (source) => secrets.get(source) as Secret,
      derived: (value) => {
        const secret = new Secret(value);
        this.secrets.push(secret);
        this.#needles = undefined;
        onNewSecret();
        return secret;
      },
    });
  }

  get needles(): Needles {
    this.#needles ??= new Needles(this.secrets);
    return this.#needles;
  }

  accountOf(agent: string, session: string): Account {
    if (!(this.#accounts instanceof LRUCache)) return this.#accounts;
    const key = `${agent}\n${session}`;
    const account = this.#accounts.get(key) ?? this.#openAccount();
    this.#accounts.set(key, account);
    return account;
  }

  #openAccount(): Account {
    return { owner: `${this.id}.${++accountsOpened}`, jar: this.#cookies ? new Jar() : undefined };
  }
}
