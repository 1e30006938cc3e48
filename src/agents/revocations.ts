import type { SharedState } from "../state/shared.ts";
import { refuseUnavailable } from "./available.ts";
import type { Caller } from "./logins.ts";

// Each holds the time of the revocation. None lapses: a token may be minted elsewhere, for any length of time.
const SESSIONS = "revoked sessions";
const AGENTS = "revoked agents";
/** A fixed token or `from` has no time of issue and no other session to move to, so it is shut out until lifted. */
const FIXED_LOGINS = "revoked fixed logins";

export function isRevoked(state: SharedState, { agent, session, issued }: Caller): boolean {
  if (issued === undefined) return state.get(FIXED_LOGINS, agent) !== undefined;
  return state.get(SESSIONS, session) !== undefined || issued <= Number(state.get(AGENTS, agent));
}

/** Ends every token of the session, under any agent, those minted later included. */
export async function revokeSession(state: SharedState, session: string): Promise<void> {
  // The session of a fixed login is its agent's name.
  await Promise.all([mark(state, SESSIONS, session), mark(state, FIXED_LOGINS, session)]);
}

/** Ends the tokens minted until now, and shuts out the agent's fixed token and `from`. */
export async function revokeAgent(state: SharedState, agent: string): Promise<void> {
  await Promise.all([mark(state, AGENTS, agent), mark(state, FIXED_LOGINS, agent)]);
}

/** Lets the agent's fixed token and `from` in again. Gives whether they were shut out. */
export async function liftFixedLogins(state: SharedState, agent: string): Promise<boolean> {
  if (state.get(FIXED_LOGINS, agent) === undefined) return false;
  await state.delete(FIXED_LOGINS, agent, { durable: true }).catch(refuseUnavailable);
  return true;
}

/** Calls `listener` when open streams should be put to `isRevoked` again. Gives a function that stops it. */
export function watchRevocations(state: SharedState, listener: () => void): () => void {
  const stops = [SESSIONS, AGENTS, FIXED_LOGINS].map((table) => state.watch(table, listener));
  return () => {
    for (const stop of stops) stop();
  };
}

function mark(state: SharedState, table: string, key: string): Promise<void> {
  // A host whose clock is behind must not bring back what an earlier revocation ended.
  const time = Math.max(Date.now(), Number(state.get(table, key) ?? 0));
  return state.put(table, key, String(time), { durable: true }).catch(refuseUnavailable);
}
