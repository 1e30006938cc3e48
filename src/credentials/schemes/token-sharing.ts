import { Refused } from "../../rules/refusal.ts";
import { StateUnavailable } from "../../state/errors.ts";
import type { OwnCall, SchemeContext } from "../scheme.ts";
import type { Token } from "./token.ts";
import type { Presented } from "./token-cache.ts";

const TABLE = "access-tokens.1";
export const LEASE_MS = 15_000;

/** Has one process at a time call `fetchToken`. The others take what it got. */
export function sharedToken(
  context: SchemeContext,
  fetchToken: (call: OwnCall) => Promise<Token>,
): (call: OwnCall, stale: string | undefined) => Promise<Presented> {
  const { state, id } = context;
  async function takeOrFetch(call: OwnCall, stale: string | undefined): Promise<Presented> {
    const stored: Token | null = JSON.parse(state.get(TABLE, id) ?? "null");
    if (stored && stored.value !== stale && Date.now() < stored.renews) return presented(stored, context);
    const token = await fetchToken(call);
    const ready = presented(token, context);
    // If this fails, another process fetches its own.
    await state.put(TABLE, id, JSON.stringify(token), { expires: token.expires }).catch(() => {});
    return ready;
  }
  return (call, stale) =>
    state
      .lease(`access-token ${id}`, LEASE_MS, () => takeOrFetch(call, stale))
      .catch((error: unknown) => {
        if (!(error instanceof StateUnavailable)) throw error;
        throw new Refused("state_unavailable", "Postern cannot renew a token just now.", error.message);
      });
}

/** The only way from a token to a header, so that none is sent unmasked. */
export function presented(token: Token, context: SchemeContext): Presented {
  return { ...token, bearer: `Bearer ${context.derived(token.value, token.expires).reveal()}` };
}
