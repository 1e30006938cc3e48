import { Refused } from "../rules/refusal.ts";
import type { SharedState } from "../state/shared.ts";
import { refuseUnavailable, type Session } from "./available.ts";
import type { Caller } from "./logins.ts";

interface Marks {
  readonly labels: readonly string[];
  /** When the last token that was seen in the session expires. `null` for a login that never does. */
  readonly until: number | null;
}

export type LabelledSession = Session & Marks;

const TABLE = "labels";
const MAX_SESSIONS_PER_AGENT = 50_000;
// Tokens are minted offline, so a session may hold a longer one that it has not shown yet.
const UNSEEN_TOKEN_MS = 30 * 86_400_000;

export function labelsOf(state: SharedState, caller: Caller): readonly string[] {
  return marksFor(caller, state.get(TABLE, keyOf(caller)))?.labels ?? [];
}

/**
 * Marks the session, and makes its marks last as long as this caller's token: call it for every request, with no
 * labels if the rule adds none. Gives no promise if there is nothing to write.
 */
export function addLabels(state: SharedState, caller: Caller, labels: readonly string[]): Promise<void> | undefined {
  const key = keyOf(caller);
  const stored = state.get(TABLE, key);
  const old = marksFor(caller, stored);
  if (!old && labels.length === 0) return undefined;
  const until = old?.until === null || caller.expires === undefined ? null : Math.max(old?.until ?? 0, caller.expires);
  const value = JSON.stringify({ labels: [...new Set([...(old?.labels ?? []), ...labels])].sort(), until });
  if (value === stored) return undefined;

  const expires = until === null ? undefined : until + UNSEEN_TOKEN_MS;
  const group = { name: caller.agent, max: MAX_SESSIONS_PER_AGENT };
  return state.swap(TABLE, key, stored, value, { expires, group, durable: true }).then((swapped) => {
    if (swapped) return undefined;
    if (state.get(TABLE, key) !== stored) return addLabels(state, caller, labels);
    // Evicting another session would wash its labels off.
    throw new Refused("overloaded", "This agent has too many labelled sessions.");
  }, refuseUnavailable);
}

export function listLabelled(state: SharedState): LabelledSession[] {
  return state.entries(TABLE).map(([key, value]) => ({ ...sessionOf(key), ...JSON.parse(value) }));
}

export function clearLabels(state: SharedState, session: Session): Promise<void> {
  return state.delete(TABLE, keyOf(session), { durable: true }).catch(refuseUnavailable);
}

/** A token that was minted after all the earlier ones had expired starts the session afresh. */
function marksFor({ issued }: Caller, stored: string | undefined): Marks | undefined {
  if (stored === undefined) return undefined;
  const marks: Marks = JSON.parse(stored);
  return issued !== undefined && marks.until !== null && issued > marks.until ? undefined : marks;
}

/** Asked for with every request, and a connection's caller stays the same object. */
const keys = new WeakMap<Session, string>();

function keyOf(caller: Session): string {
  const key = keys.get(caller) ?? JSON.stringify([caller.agent, caller.session]);
  if (!keys.has(caller)) keys.set(caller, key);
  return key;
}

function sessionOf(key: string): Session {
  const [agent, session] = JSON.parse(key);
  return { agent, session };
}
