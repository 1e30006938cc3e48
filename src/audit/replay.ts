import { decide } from "../rules/decide.ts";
import { appliesTo } from "../rules/match.ts";
import type { RefusalCode } from "../rules/refusal.ts";
import { parseTarget } from "../rules/target.ts";
import type { Facts, Grant, Snapshot, Verdict } from "../rules/types.ts";
import type { Decision, Intent } from "./entries.ts";
import type { Recorded } from "./exchange.ts";
import { type LabelHistory, labelsAt, newHistory, noteGains } from "./label-history.ts";
import { createRestorer } from "./restorer.ts";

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

/** Whether replaying under these rules needs every exchange of a session, whichever of them are shown. */
export function dependsOnHistory(against: Snapshot | undefined): boolean {
  return against?.policy.rules.some(({ guards }) => guards?.refuseLabels.length) ?? false;
}

/**
 * Gives a function that decides an exchange again, under `against` or else under the rules recorded with it.
 * Under other rules it works out each session's labels anew, so it takes exchanges in the log's order.
 */
export function createReplayer(against?: Snapshot): (exchange: Recorded) => Replay {
  const snapshotFor = against ? (): Snapshot => against : createRestorer();
  const histories = dependsOnHistory(against) ? new Map<string, LabelHistory>() : undefined;

  /** `index` is 0 for the agent's own request, and counts hops from there. */
  function again(exchange: Recorded, index: number, history?: LabelHistory, previous?: Grant): [Replay, Grant?] {
    const { intent, outcome } = exchange;
    const { hop: decision, rules } = exchange.hops[index - 1] ?? { hop: intent, rules: exchange.rules };
    const was = rulingOf(decision);
    const snapshot = snapshotFor(rules);
    const unknown = (reason: string): [Replay] => {
      if (history && against) for (const label of labelsOffered(against, intent, decision)) history.doubtful.add(label);
      return [{ result: "unknown", was, now: null, reason }];
    };
    const recorded = factsOf(decision, intent.agent);
    if (recorded instanceof Error) return unknown(recorded.message);
    if (snapshot instanceof Error) return unknown(snapshot.message);

    const facts = history ? { ...recorded, labels: labelsAt(history, recorded.labels, intent.time) } : recorded;
    const verdict = decide(snapshot, facts, previous);
    if ("need" in verdict) return unknown(`its ${verdict.need} fact was not recorded`);
    const now = rulingFrom(verdict);
    // Other rules may name or order their entries differently and still do the same.
    const sameEntry = against !== undefined || (was.code === now.code && was.rule === now.rule);
    const sameGrant = was.verdict === "deny" || was.credential === now.credential;
    const result = was.verdict === now.verdict && sameGrant && sameEntry ? "same" : "differs";
    if ("refuse" in verdict) return [{ result, was, now, reason: verdict.refuse.reason ?? verdict.refuse.detail }];

    const { guards } = verdict.allow;
    if (guards?.refuseLabels.some((label) => history?.doubtful.has(label))) {
      return unknown("its session may have a label from a request whose verdict is unknown");
    }
    if (against && guards?.approve && !intent.approval && outcome?.calls[index]?.sent) {
      return unknown("it would have needed an approval, and none was asked for");
    }
    const isAnswered = was.verdict === "deny" || !outcome || outcome.calls[index]?.status !== undefined;
    if (isAnswered || outcome.labelsAdded) for (const label of guards?.addLabels ?? []) history?.held.add(label);
    return [{ result, was, now }, verdict.allow];
  }

  function replay(exchange: Recorded, history: LabelHistory | undefined): Replay {
    let [replayed, grant] = again(exchange, 0, history);
    // The first difference is the answer. Later hops are still decided, for the labels that they add.
    for (const [index, { hop }] of exchange.hops.entries()) {
      if (hop.cause === "retry" || !grant) continue;
      if (!grant.rule.redirects) {
        if (hop.verdict === "deny" || replayed.result !== "same") break;
        const reason = "the redirect would go back to the agent";
        return { result: "differs", hop: index + 1, was: rulingOf(hop), now: null, reason };
      }
      const [ofHop, next] = again(exchange, index + 1, history, grant);
      if (replayed.result === "same" && ofHop.result !== "same") replayed = { ...ofHop, hop: index + 1 };
      grant = next;
    }
    return replayed;
  }

  return (exchange) => {
    const { intent } = exchange;
    if (intent.undecided || intent.parent !== undefined)
      return { result: "recorded", was: rulingOf(intent), now: null };
    if (!histories) return replay(exchange, undefined);
    const session = `${intent.agent} ${intent.session}`;
    const history = histories.get(session) ?? newHistory();
    const replayed = replay(exchange, history);
    noteGains(history, exchange);
    if (history.held.size + history.doubtful.size + history.gained.size > 0) histories.set(session, history);
    return replayed;
  };
}

/** Every label that a request to this origin could gain. */
function labelsOffered({ policy }: Snapshot, { agent = "" }: Intent, { url = "" }: Decision): string[] {
  const origin = parseTarget(url)?.origin;
  const rules = origin ? policy.rulesAt(origin) : policy.rules;
  return rules.flatMap((rule) => (appliesTo(rule, agent) && rule.guards?.addLabels) || []);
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
