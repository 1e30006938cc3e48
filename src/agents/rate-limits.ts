import { Refused } from "../rules/refusal.ts";
import type { SharedState } from "../state/shared.ts";
import { refuseUnavailable } from "./available.ts";

export interface RateLimit {
  readonly requests: number;
  /** Milliseconds. */
  readonly per: number;
}

export class RateLimited extends Refused {
  /** Whole seconds, for `Retry-After`. */
  readonly retryAfter: number;

  constructor(retryAfter: number) {
    super("rate_limited", `This agent has used up the rule's requests for now. Try again in ${retryAfter} s.`);
    this.retryAfter = retryAfter;
  }
}

/** Counts one request in a sliding window, or throws `RateLimited`. One that is refused does not count. */
export async function countRequest(state: SharedState, agent: string, rule: string, limit: RateLimit): Promise<void> {
  const key = JSON.stringify([agent, rule]);
  const wait = await state.count("rate limits", key, limit.requests, limit.per).catch(refuseUnavailable);
  if (wait > 0) throw new RateLimited(Math.ceil(wait / 1000));
}
