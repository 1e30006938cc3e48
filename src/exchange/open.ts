import { labelsOf } from "../agents/labels.ts";
import { hasExpired } from "../agents/logins.ts";
import { Roster } from "../http/roster.ts";
import { decide } from "../rules/decide.ts";
import { Refused } from "../rules/refusal.ts";
import type { Snapshot } from "../rules/types.ts";
import { Budget, outOfMemory } from "./budget.ts";
import { factsOf } from "./hop.ts";
import type { Passage } from "./passage.ts";
import { withdrawal } from "./standing.ts";

export const SWEEP_MS = 250;
/** An exchange that has not moved for this long has what waits in its buffers counted as held. */
const STUCK_MS = 2000;

interface Watch {
  readonly passage: Passage;
  /** The last snapshot under which it was allowed. */
  snapshot: Snapshot;
  progress: number;
  stillSince: number;
}

/** The exchanges under way. One sweep keeps time for all, so that no request needs a timer of its own. */
export class OpenExchanges {
  readonly #all = new Roster<Watch>();
  readonly #counts = new Map<string, number>();

  get size(): number {
    return this.#all.size;
  }

  /** Gives its place, for `remove`. */
  add(passage: Passage): number {
    const { snapshot } = passage.setup;
    const { agent } = passage.request.caller;
    const count = this.#counts.get(agent) ?? 0;
    if (count >= snapshot.limits.agentConnections) {
      throw new Refused("overloaded", "This agent has too many requests open. Wait for some to finish.");
    }
    this.#counts.set(agent, count + 1);
    return this.#all.add({ passage, snapshot, progress: -1, stillSince: 0 });
  }

  remove(place: number, passage: Passage): void {
    const { agent } = passage.request.caller;
    this.#all.remove(place);
    this.#counts.set(agent, (this.#counts.get(agent) ?? 1) - 1);
  }

  cancelAll(reason: Refused): void {
    for (const { passage } of this.#all) passage.cancellation.cancel(reason);
  }

  /** Call it every `SWEEP_MS`, and when a session is revoked. */
  sweep(): void {
    const now = performance.now();
    const stuck = new Budget();
    for (const watch of this.#all) {
      const { passage } = watch;
      const objection =
        withdrawal(passage) ??
        stalled(passage, watch, now) ??
        outlived(passage, watch) ??
        hoarding(passage, now - watch.stillSince, stuck);
      if (objection) passage.cancellation.cancel(objection);
    }
  }
}

function stalled({ journal, setup }: Passage, watch: Watch, now: number): Refused | undefined {
  if (journal.progress !== watch.progress || journal.held) {
    watch.progress = journal.progress;
    watch.stillSince = now;
  }
  const limit = journal.status === undefined ? "responseTimeout" : "silenceTimeout";
  if (now - watch.stillSince < setup.snapshot.limits[limit]) return undefined;
  return new Refused("upstream_timeout", `Nothing moved for longer than limits.${limit}.`);
}

/** Each stream's buffers are bounded, but an agent could leave thousands of them full. */
function hoarding({ request, download, setup }: Passage, stillFor: number, stuck: Budget): Refused | undefined {
  const bytes = stillFor < STUCK_MS ? 0 : (request.body?.backlog ?? 0) + (download?.backlog ?? 0);
  return bytes === 0 || stuck.take(request.caller.agent, bytes, setup.snapshot.limits) ? undefined : outOfMemory();
}

/** A WebSocket or an unopened tunnel makes no next request that could be refused, so it is judged again here. */
function outlived({ gateway, request }: Passage, watch: Watch): Refused | undefined {
  if (request.wire !== "websocket" && request.wire !== "tunnel") return undefined;
  if (hasExpired(request.caller)) return new Refused("proxy_auth_required", "The token has expired.");
  const { snapshot } = gateway.setup;
  if (watch.snapshot === snapshot) return undefined;
  watch.snapshot = snapshot;
  const verdict = decide(snapshot, { ...factsOf(request, request), labels: labelsOf(gateway.state, request.caller) });
  return "refuse" in verdict ? Refused.from(verdict.refuse) : undefined;
}
