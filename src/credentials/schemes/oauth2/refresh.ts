import { createHmac } from "node:crypto";
import type { Secret } from "../../../secrets/secret.ts";
import { createCipher } from "../../../state/cipher.ts";
import type { SchemeContext } from "../index.ts";
import { type Fields, TokenRefused } from "../token.ts";
import { LEASE_MS } from "../token-sharing.ts";
import { type Client, requestToken } from "./client.ts";

const TABLE = "refresh-tokens.1";
const KEEP = { durable: true, group: { name: "all", max: 4096, evict: true } };
/** How long a successor stays masked. */
const ASSUMED_LIFETIME_MS = 30 * 24 * 60 * 60 * 1000;

/**
 * The refresh token grant. The record's secret is only the seed: its successors are kept in the shared state, under a
 * name that follows from the seed alone. So they outlive any other edit of the record, and a new seed starts afresh.
 */
export function refreshGrant(
  seed: Secret,
  parameters: Record<string, string>,
  context: SchemeContext,
): (client: Client) => Promise<Fields> {
  const { state } = context;
  const fromSeed = (purpose: string): Buffer => createHmac("sha256", seed.reveal()).update(purpose).digest();
  const name = fromSeed("name").toString("hex");
  // Whoever cannot open the vault cannot read the successors either.
  const cipher = createCipher(fromSeed("key"));
  /** A successor that could not be stored yet. The provider may honour no other. */
  let unstored: string | undefined;

  async function store(): Promise<void> {
    if (unstored) await state.put(TABLE, name, cipher.seal(unstored), KEEP);
    unstored = undefined;
  }
  const masked = (token: string): string => context.derived(token, Date.now() + ASSUMED_LIFETIME_MS).reveal();

  async function refresh(client: Client): Promise<Fields> {
    await store();
    const stored = state.get(TABLE, name);
    const token = stored ? masked(cipher.open(stored)) : seed.reveal();
    const fields = await requestToken(client, "refresh_token", { ...parameters, refresh_token: token }).catch(advise);
    const next = fields.refresh_token;
    if (typeof next === "string" && next !== "" && next !== token) unstored = masked(next);
    await store();
    return fields;
  }

  function advise(error: unknown): never {
    if (!(error instanceof TokenRefused && error.code === "invalid_grant")) throw error;
    throw new Error(`${error.message}; get a new refresh token with "postern login ${context.name}"`);
  }

  // Two generations may hold one seed, and a provider that sees a token used twice revokes the whole grant.
  return (client) => state.lease(`refresh-token ${name}`, LEASE_MS, () => refresh(client));
}
