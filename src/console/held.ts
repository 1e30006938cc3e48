import { type HeldRequest, listHeld, settle } from "../agents/approvals.ts";
import type { SharedState } from "../state/shared.ts";
import { ApiError, type Call, type Routes } from "./server.ts";

export interface Held {
  /** Absent when there is no proxy's state to look in. */
  readonly requests?: readonly HeldRequest[];
}

/** `by` is recorded as who answered. */
export function heldRoutes(stateIfAny: () => SharedState | undefined, by: string): Routes {
  async function currentState(): Promise<SharedState | undefined> {
    const state = stateIfAny();
    await state?.current();
    return state;
  }

  async function list(): Promise<Held> {
    const state = await currentState();
    return state ? { requests: listHeld(state) } : {};
  }

  async function answer({ body: id }: Call, approved: boolean): Promise<void> {
    const state = await currentState();
    if (state && (await settle(state, id, { approved, by }))) return;
    throw new ApiError(409, "That request no longer waits: it was settled, withdrawn or timed out.");
  }

  return {
    "GET /api/held": list,
    "POST /api/approve": (call) => answer(call, true),
    "POST /api/deny": (call) => answer(call, false),
  };
}
