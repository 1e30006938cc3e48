import { Refused } from "../rules/refusal.ts";
import { StateUnavailable } from "../state/errors.ts";
import type { SharedState } from "../state/shared.ts";
import type { Caller } from "./logins.ts";

export type Session = Pick<Caller, "agent" | "session">;

/** `state.current()` for a request. The synchronous reads in this folder mean something only after it. */
export function ensureCurrent(state: SharedState): Promise<void> | undefined {
  try {
    return state.current()?.catch(refuseUnavailable);
  } catch (error) {
    return refuseUnavailable(error);
  }
}

export function refuseUnavailable(error: unknown): never {
  if (!(error instanceof StateUnavailable)) throw error;
  throw new Refused("state_unavailable", "Postern cannot check this request now. Try again later.", error.message);
}

export async function isAvailable(state: SharedState): Promise<boolean> {
  try {
    await state.current();
    return true;
  } catch {
    return false;
  }
}
