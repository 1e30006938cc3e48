import { createHmac } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { CredentialDefinition, SecretSource } from "../rules/types.ts";
import { Needles } from "../secrets/needles.ts";
import { Secret } from "../secrets/secret.ts";
import type { SharedState } from "../state/shared.ts";
import { type ClientCertificate, clientCertificate } from "./client-certificate.ts";
import type { Scheme, SchemeContext } from "./scheme.ts";
import { createScheme } from "./schemes/index.ts";
import { SharedJar } from "./shared-jar.ts";

/** A record with one value of its secrets, and all the state that was built up with that value. */
export interface Generation {
  readonly id: string;
  readonly scheme: Scheme;
  readonly certificate: ClientCertificate | undefined;
  /** Those that go to origins: its own, and those that its scheme derived. */
  secrets(): readonly Secret[];
  needles(): Needles;
  accountOf(agent: string, session: string): Account;
  /** Another generation has taken its place. */
  retire(): void;
}

/** What one caller uses of a generation. Nothing in it is shared with another generation. */
export interface Account {
  /** Names its pools. */
  readonly owner: string;
  readonly jar: SharedJar | undefined;
}

/** What the records of every snapshot in a process have in common. */
export interface Lineage {
  readonly fingerprintKey: Buffer;
  readonly state: SharedState;
  read(source: SecretSource): Promise<Secret>;
  /** Goes up whenever there is a new secret to look out for. */
  secretsSeen: number;
}

export type Secrets = ReadonlyMap<SecretSource, Secret>;

const MOST_SESSIONS = 4096;
const MOST_DERIVED = 1024;
/** Clocks differ, so an origin may honour a token for a while after it has expired here. */
const EXPIRY_MARGIN_MS = 60 * 60 * 1000;

let accountsOpened = 0;
/** The ids of the generations that have not been retired. */
const live = new Set<string>();

/** The same in every process that has the key, and no help in guessing the secret to anyone who has not. */
export function generationId(key: Buffer, name: string, definition: CredentialDefinition, secrets: Secrets): string {
  const values = [...secrets.values()].map((secret) => secret.reveal());
  // Where a secret is kept may differ from host to host.
  const settings = JSON.stringify(definition, (_, value) => (secrets.has(value) ? null : value));
  return createHmac("sha256", key)
    .update(JSON.stringify([name, settings, values]))
    .digest("hex")
    .slice(0, 24);
}

export async function createGeneration(
  id: string,
  name: string,
  definition: CredentialDefinition,
  secrets: Secrets,
  lineage: Lineage,
): Promise<Generation> {
  const sent = new Map<string, { readonly secret: Secret; readonly expires: number }>();
  let needles: Needles | undefined;
  const lookOutFor = (secret: Secret, expires = Number.POSITIVE_INFINITY): Secret => {
    const known = sent.get(secret.reveal());
    if (known) return known.secret;
    for (const [value, old] of sent) {
      const crowded = sent.size >= MOST_DERIVED && old.expires !== Number.POSITIVE_INFINITY;
      if (crowded || old.expires + EXPIRY_MARGIN_MS < Date.now()) sent.delete(value);
    }
    sent.set(secret.reveal(), { secret, expires });
    needles = undefined;
    lineage.secretsSeen++;
    return secret;
  };
  const key = (source: SecretSource): Secret => secrets.get(source) as Secret;
  const context: SchemeContext = {
    name,
    id,
    state: lineage.state,
    key,
    secret: (source) => lookOutFor(key(source)),
    derived: (value, expires) => lookOutFor(new Secret(value), expires),
  };

  // With no secret, a login lives in cookies alone, so sessions must not share them.
  const perSession = secrets.size === 0;
  const accounts = new LRUCache<string, Account>({
    maxSize: MOST_SESSIONS,
    sizeCalculation: () => 1,
    dispose: ({ jar }) => jar?.detach(),
  });
  const openAccount = (holder: string): Account => {
    const jar = definition.cookies ? new SharedJar(lineage.state, `${id} ${holder}`) : undefined;
    if (!live.has(id)) jar?.detach();
    const account = { owner: `${id}.${++accountsOpened}`, jar };
    accounts.set(holder, account);
    return account;
  };
  const generation: Generation = {
    id,
    scheme: await createScheme(definition, context),
    certificate:
      definition.clientCert && clientCertificate(key(definition.clientCert.cert), key(definition.clientCert.key)),
    secrets: () => [...sent.values()].map(({ secret }) => secret),
    needles(): Needles {
      needles ??= new Needles(generation.secrets());
      return needles;
    },
    accountOf(agent, session): Account {
      const holder = perSession ? `${agent} ${session}` : "";
      return accounts.get(holder) ?? openAccount(holder);
    },
    retire(): void {
      live.delete(id);
      for (const { jar } of accounts.values()) jar?.retire(() => live.has(id));
    },
  };
  live.add(id);
  return generation;
}
