import { ensureCurrent } from "../agents/available.ts";
import { addLabels, labelsOf } from "../agents/labels.ts";
import { isRevoked } from "../agents/revocations.ts";
import { labelRefusal } from "../rules/guards.ts";
import { Refused } from "../rules/refusal.ts";
import type { Passage } from "./passage.ts";

// Whether a session may go on. It can change at any moment, in any process.

/** Refuses a revoked caller. Gives no promise on the usual path. */
export function checkStanding(passage: Passage): Promise<void> | undefined {
  const { gateway, request } = passage;
  const proceed = (): Promise<void> | undefined => {
    throwIfWithdrawn(passage);
    // A token that outlives the session's earlier ones must not outlive their labels.
    return addLabels(gateway.state, request.caller, []);
  };
  const unreachable = (error: unknown): undefined => {
    // A fixed login is ended in the rules file too, so it can do with the revocations that were last heard of.
    if (request.caller.issued !== undefined) throw error;
    passage.stale = error;
    throwIfWithdrawn(passage);
    return undefined;
  };
  let waiting: Promise<void> | undefined;
  try {
    waiting = ensureCurrent(gateway.state);
  } catch (error) {
    return unreachable(error);
  }
  return waiting ? waiting.then(proceed, unreachable) : proceed();
}

/** Why an exchange must end now, as far as this process has heard. */
export function withdrawal({ gateway, request, journal, guards }: Passage): Refused | undefined {
  if (isRevoked(gateway.state, request.caller)) {
    return new Refused(
      "proxy_auth_required",
      "An operator has revoked this login. Trying again will not help.",
      "revoked",
    );
  }
  // What it still brings would reach a session that is no longer marked.
  if (journal.labelsAdded?.some((label) => !labelsOf(gateway.state, request.caller).includes(label))) {
    return new Refused("label_denied", "An operator cleared this session's labels while it was reading this answer.");
  }
  if (!guards?.refuseLabels.length) return undefined;
  // A rule may refuse the label that it adds. Its own answer is not cut off for that, once nothing more can go up.
  const own = journal.upload?.complete === false ? [] : guards.addLabels;
  const closing = (label: string): boolean => guards.refuseLabels.includes(label) && !own.includes(label);
  const label = labelsOf(gateway.state, request.caller).find(closing);
  return label === undefined ? undefined : Refused.from(labelRefusal(label));
}

export function throwIfWithdrawn(passage: Passage): void {
  const refusal = withdrawal(passage);
  if (refusal) throw refusal;
}
