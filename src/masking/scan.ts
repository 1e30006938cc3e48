import type { Cancellation } from "../http/cancellation.ts";
import { Refused } from "../rules/refusal.ts";
import type { Needles } from "../secrets/needles.ts";

/** What one response is scanned for. */
export interface Scan {
  readonly secrets: readonly Needles[];
  /** The largest message that may be held whole. */
  readonly messageLimit: number;
  readonly cancellation: Cancellation;
  /** Says how much of a message is being gathered now. It throws if there is no memory for that. */
  hold(bytes: number): void;
  onMasked(): void;
}

/** A secret sits where it cannot be overwritten, so the response stops before it. */
export class EchoedSecret extends Refused {
  constructor() {
    super("upstream_failed", "The origin's answer holds a credential, so it was cut off.");
  }
}

export function unreadable(what: string): Refused {
  return new Refused("upstream_failed", `The origin's answer cannot be checked for credentials: ${what}.`);
}
