import { hasExpired } from "../agents/logins.ts";
import type { Cancellation } from "../http/cancellation.ts";
import { decide } from "../rules/decide.ts";
import { Refused } from "../rules/refusal.ts";
import type { Snapshot } from "../rules/types.ts";
import { factsOf } from "./hop.ts";
import type { Journal } from "./journal.ts";
import type { AgentRequest } from "./request.ts";

export const SWEEP_MS = 250;

export interface OpenExchange {
  readonly request: AgentRequest;
  readonly journal: Journal;
  readonly cancellation: Cancellation;
  /** The last snapshot under which it was allowed. */
  snapshot: Snapshot;
  progress: number;
  stillSince: number;
}

/** The exchanges under way. One sweep keeps time for all, so that no request needs a timer of its own. */
export class OpenExchanges {
  readonly #all = new Set<OpenExchange>();
  readonly #counts = new Map<string, number>();

  get size(): number {
    return this.#all.size;
  }

  admit(request: AgentRequest, journal: Journal, cancellation: Cancellation, snapshot: Snapshot): OpenExchange {
    const count = this.#counts.get(request.caller.agent) ?? 0;
    if (count >= snapshot.limits.agentConnections) {
      throw new Refused("overloaded", "This agent has too many requests open. Wait for some to finish.");
    }
    const exchange = { request, journal, cancellation, snapshot, progress: -1, stillSince: 0 };
    this.#counts.set(request.caller.agent, count + 1);
    this.#all.add(exchange);
    return exchange;
  }

  remove(exchange: OpenExchange): void {
    const { agent } = exchange.request.caller;
    this.#counts.set(agent, (this.#counts.get(agent) ?? 1) - 1);
    this.#all.delete(exchange);
  }

  cancelAll(reason: Refused): void {
    for (const { cancellation } of this.#all) cancellation.cancel(reason);
  }

  /** Call it every `SWEEP_MS`, with the snapshot in force. */
  sweep(snapshot: Snapshot): void {
    const now = performance.now();
    for (const exchange of this.#all) {
      const objection = stalled(exchange, now) ?? withdrawn(exchange, snapshot);
      if (objection) exchange.cancellation.cancel(objection);
    }
  }
}

function stalled(exchange: OpenExchange, now: number): Refused | undefined {
  const { progress, status } = exchange.journal;
  const { responseTimeout, silenceTimeout } = exchange.snapshot.limits;
  if (progress !== exchange.progress) {
    exchange.progress = progress;
    exchange.stillSince = now;
  }
  if (now - exchange.stillSince < (status === undefined ? responseTimeout : silenceTimeout)) return undefined;
  const limit = status === undefined ? "responseTimeout" : "silenceTimeout";
  return new Refused("upstream_timeout", `Nothing moved for longer than limits.${limit}.`);
}

/** A WebSocket or an unopened tunnel makes no next request that could be refused, so it is judged again here. */
function withdrawn(exchange: OpenExchange, snapshot: Snapshot): Refused | undefined {
  const { request } = exchange;
  if (request.wire !== "websocket" && request.wire !== "tunnel") return undefined;
  if (hasExpired(request.caller)) return new Refused("proxy_auth_required", "The token has expired.");
  if (exchange.snapshot === snapshot) return undefined;
  exchange.snapshot = snapshot;
  const verdict = decide(snapshot, factsOf(request.caller, request));
  return "refuse" in verdict ? Refused.from(verdict.refuse) : undefined;
}
