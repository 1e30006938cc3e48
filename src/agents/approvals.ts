import { hash, randomBytes } from "node:crypto";
import type { Cancellation } from "../http/cancellation.ts";
import { Refused } from "../rules/refusal.ts";
import { type Holder, hasDied, thisProcess } from "../state/holder.ts";
import type { SharedState } from "../state/shared.ts";
import { refuseUnavailable, type Session } from "./available.ts";

export interface BodyPreview {
  readonly size: number;
  readonly sha256: string;
  readonly preview: string;
  /** The body goes on past the preview. */
  readonly truncated: boolean;
}

/** What an operator is shown, so secrets must be masked already. */
export interface ApprovalRequest extends Session {
  /** Default: a random one. */
  readonly id?: string | undefined;
  readonly rule?: string | undefined;
  readonly credential: string | undefined;
  readonly method: string;
  readonly url: string;
  /** Each as `Name: value`. */
  readonly headers?: readonly string[] | undefined;
  readonly body: BodyPreview | undefined;
  /** Milliseconds since the epoch. */
  readonly deadline: number;
}

export interface HeldRequest extends ApprovalRequest {
  readonly id: string;
  readonly since: number;
}

export interface Settlement {
  readonly approved: boolean;
  /** Absent when nobody answered in time. */
  readonly by?: string;
}

type Stored = { readonly request: HeldRequest; readonly holder: Holder } | { readonly settlement: Settlement };

const TABLE = "approvals";
const MAX_HELD_PER_AGENT = 64;
const PREVIEW_BYTES = 16 * 1024;
// Leaves the holder time to read an answer that came at the last moment.
const GRACE_MS = 10_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `mask` sees the whole text, so that the cut cannot leave half a secret. */
export function previewOf(body: Buffer, mask: (text: string) => string = (text) => text): BodyPreview {
  const masked = Buffer.from(mask(body.toString()));
  return {
    size: body.length,
    sha256: hash("sha256", body),
    preview: masked.toString("utf8", 0, PREVIEW_BYTES),
    truncated: masked.length > PREVIEW_BYTES,
  };
}

/** Shows a request to the operators and waits. `onHeld` is called once they can see it. Cancelling withdraws it. */
export async function holdForApproval(
  state: SharedState,
  asked: ApprovalRequest,
  cancellation: Cancellation,
  onHeld?: (request: HeldRequest) => void,
): Promise<Settlement> {
  cancellation.throwIfCancelled();
  const request = { ...asked, id: asked.id ?? randomBytes(6).toString("hex"), since: Date.now() };
  const { id, agent, deadline } = request;
  const held = JSON.stringify({ request, holder: thisProcess() });
  const options = { expires: deadline, group: { name: agent, max: MAX_HELD_PER_AGENT } };
  await withdrawOrphans(state);
  if (!(await state.swap(TABLE, id, undefined, held, options).catch(refuseUnavailable))) {
    throw new Refused("overloaded", "Too many of this agent's requests are waiting for approval.");
  }

  let timer: NodeJS.Timeout | undefined;
  let stopWatching: (() => void) | undefined;
  try {
    onHeld?.(request);
    await cancellation.race(
      new Promise<void>((resolve) => {
        timer = setTimeout(resolve, Math.min(deadline - Date.now(), LONGEST_TIMER_MS));
        stopWatching = state.watch(TABLE, (key) => key === id && settlementOf(state, id) && resolve());
        if (settlementOf(state, id)) resolve();
      }),
    );
    // At the deadline this races the operator's swap, and exactly one of the two wins.
    if (!settlementOf(state, id)) await state.swap(TABLE, id, held, undefined).catch(refuseUnavailable);
    return settlementOf(state, id) ?? { approved: false };
  } finally {
    clearTimeout(timer);
    stopWatching?.();
    // An entry that stays lapses by itself, and nobody is waiting on it.
    state.delete(TABLE, id).catch(() => {});
  }
}

/** Oldest first. */
export function listHeld(state: SharedState): HeldRequest[] {
  const requests = state.entries(TABLE).flatMap(([, value]) => waitingIn(value) ?? []);
  return requests.sort((a, b) => a.since - b.since);
}

/** Gives the request, or nothing if it is not waiting: unknown, settled, withdrawn or past its deadline. */
export async function settle(
  state: SharedState,
  id: string,
  settlement: Required<Settlement>,
): Promise<HeldRequest | undefined> {
  const held = state.get(TABLE, id);
  const request = held === undefined ? undefined : waitingIn(held);
  if (!request) return undefined;
  const options = { expires: request.deadline + GRACE_MS };
  const won = await state.swap(TABLE, id, held, JSON.stringify({ settlement }), options).catch(refuseUnavailable);
  return won ? request : undefined;
}

function waitingIn(value: string): HeldRequest | undefined {
  const stored: Stored = JSON.parse(value);
  return "request" in stored && !hasDied(stored.holder) ? stored.request : undefined;
}

function settlementOf(state: SharedState, id: string): Settlement | undefined {
  return JSON.parse(state.get(TABLE, id) ?? "{}").settlement;
}

/** What a killed process held must not use up its agent's share. */
async function withdrawOrphans(state: SharedState): Promise<void> {
  const orphans = state.entries(TABLE).filter(([, value]) => {
    const stored: Stored = JSON.parse(value);
    return "holder" in stored && hasDied(stored.holder);
  });
  await Promise.all(orphans.map(([id]) => state.delete(TABLE, id))).catch(refuseUnavailable);
}
