import { LRUCache } from "lru-cache";
import { decide } from "../rules/decide.ts";
import type { RefusalCode } from "../rules/refusal.ts";
import { restore } from "../rules/snapshot.ts";
import { parseTarget } from "../rules/target.ts";
import type { Facts, Grant, Snapshot, Verdict } from "../rules/types.ts";
import type { Decision } from "./entries.ts";
import type { Recorded, RecordedRules } from "./exchange.ts";

/** What a decision came to. */
export interface Ruling {
  readonly verdict: "allow" | "deny";
  readonly code: RefusalCode | null;
  readonly rule: string | null;
  readonly credential: string | null;
}

export interface Replay {
  /** `recorded`: the rules had no say in it. `unknown`: a fact that they need is masked or missing. */
  readonly result: "same" | "differs" | "unknown" | "recorded";
  /** Which redirect or retry differs or is unknown, counted from 1. Absent for the agent's own request. */
  readonly hop?: number | undefined;
  readonly was: Ruling;
  readonly now: Ruling | null;
  readonly reason?: string | undefined;
}

/** Gives a function that decides an exchange again, under `against` or else under the rules recorded with it. */
export function createReplayer(against?: Snapshot): (exchange: Recorded) => Replay {
  const restored = new LRUCache<RecordedRules, Snapshot | Error>({ max: 16 });

  function snapshotFor(rules: RecordedRules | undefined): Snapshot | Error {
    if (against) return against;
    if (!rules) return new Error("its rules are not in the log");
    const snapshot = restored.get(rules) ?? tryToRestore(rules);
    restored.set(rules, snapshot);
    return snapshot;
  }

  function again(
    decision: Decision,
    agent: string | undefined,
    rules?: RecordedRules,
    previous?: Grant,
  ): [Replay, Grant?] {
    const was = rulingOf(decision);
    const facts = factsOf(decision, agent);
    const snapshot = snapshotFor(rules);
    if (facts instanceof Error) return [{ result: "unknown", was, now: null, reason: facts.message }];
    if (snapshot instanceof Error) return [{ result: "unknown", was, now: null, reason: snapshot.message }];
    const verdict = decide(snapshot, facts, previous);
    if ("need" in verdict)
      return [{ result: "unknown", was, now: null, reason: `its ${verdict.need} fact was not recorded` }];
    const now = rulingFrom(verdict);
    // Other rules may name or order their entries differently and still do the same.
    const sameEntry = against !== undefined || (was.code === now.code && was.rule === now.rule);
    const sameGrant = was.verdict === "deny" || was.credential === now.credential;
    const result = was.verdict === now.verdict && sameGrant && sameEntry ? "same" : "differs";
    if ("allow" in verdict) return [{ result, was, now }, verdict.allow];
    return [{ result, was, now, reason: verdict.refuse.reason ?? verdict.refuse.detail }];
  }

  return ({ intent, rules, hops }) => {
    if (intent.undecided || intent.parent !== undefined)
      return { result: "recorded", was: rulingOf(intent), now: null };
    let [first, grant] = again(intent, intent.agent, rules);
    if (first.result !== "same") return first;
    for (const [index, { hop, rules }] of hops.entries()) {
      if (hop.cause === "retry" || !grant) continue;
      if (!grant.rule.followsRedirects) {
        if (hop.verdict === "deny") break;
        const reason = "the redirect would go back to the agent";
        return { result: "differs", hop: index + 1, was: rulingOf(hop), now: null, reason };
      }
      const [replay, next] = again(hop, intent.agent, rules, grant);
      if (replay.result !== "same") return { ...replay, hop: index + 1 };
      grant = next;
    }
    return first;
  };
}

function tryToRestore(rules: RecordedRules): Snapshot | Error {
  try {
    return restore(rules.recorded);
  } catch (error) {
    return new Error(`its rules cannot be restored: ${(error as Error).message}`);
  }
}

function factsOf(decision: Decision, agent: string | undefined): Facts | Error {
  const { method, url, overrides, pick, secretInLocation, websocket, labels, mcp, graphql } = decision;
  if (decision.masked) return new Error("a secret was masked in a fact that the decision needs");
  const target = parseTarget(url ?? "");
  if (agent === undefined || method === undefined || !target) return new Error("its agent, method or URL is missing");
  return {
    agent,
    method,
    target: method === "CONNECT" ? { ...target, path: "" } : target,
    overrides,
    pick,
    secretInLocation,
    websocket,
    labels,
    mcp,
    graphql,
  };
}

function rulingOf({ verdict, code, rule, credential }: Decision): Ruling {
  return { verdict, code: code ?? null, rule: rule ?? null, credential: credential ?? null };
}

function rulingFrom(verdict: Exclude<Verdict, { need: unknown }>): Ruling {
  return "allow" in verdict
    ? { verdict: "allow", code: null, rule: verdict.allow.rule.id, credential: verdict.allow.credential ?? null }
    : { verdict: "deny", code: verdict.refuse.code, rule: verdict.refuse.rule ?? null, credential: null };
}
