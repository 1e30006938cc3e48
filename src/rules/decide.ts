import { checkGuards, guardsAbroad, joinGuards } from "./guards.ts";
import { appliesTo, type Evasion, matchDenial, matchRule, mismatch } from "./match.ts";
import { coveringPatterns } from "./origins.ts";
import { type Path, readPath } from "./paths.ts";
import type { RefusalCode } from "./refusal.ts";
import type { Origin } from "./target.ts";
import type { Facts, Grant, Policy, Rule, RuleGuards, Snapshot, Verdict } from "./types.ts";

const METHOD = /^[A-Z][A-Z0-9_-]*$/;
const FINAL = "Trying again will not help";

/**
 * Judges one request, with no I/O. For a redirect, `previous` is the grant of the hop that was redirected.
 * A verdict of `need` names a fact to fetch before asking again.
 */
export function decide(snapshot: Snapshot, facts: Facts, previous?: Grant): Verdict {
  if (!snapshot.agents.has(facts.agent)) {
    return refuse("proxy_auth_required", `This agent is not in the rules. ${FINAL}: the operator must add it.`);
  }
  const { policy } = snapshot;
  if (facts.method === "CONNECT" && facts.target.path === "" && !previous) return decideTunnel(policy, facts);

  const path = readPath(facts.target.path);
  if (typeof path === "string") {
    return previous
      ? refuseRedirect(previous, `its path ${path}`)
      : refuse("bad_request", `The path ${path}, so servers may disagree on what it names. Send it in its plain form.`);
  }
  const forbidden = refuseMethod(facts) ?? refuseDenied(policy, facts, path);
  if (previous) {
    return forbidden && "refuse" in forbidden
      ? refuseRedirect(previous, "the rules deny it", forbidden.refuse.reason, forbidden.refuse.rule)
      : decideRedirect(policy, facts, path, previous);
  }
  if (forbidden) return forbidden;

  const match = matchRule(policy, facts, path);
  if (match) return "evades" in match ? refuseEvasion(match) : grant(match, facts);
  const candidates = policy.rulesAt(facts.target.origin);
  const misses = candidates.slice(0, 3).map((rule) => `rule ${rule.id} ${mismatch(rule, facts, path)}`);
  if (candidates.length > misses.length) misses.push(`${candidates.length - misses.length} more do not match`);
  return refuseUnmatched(facts, misses.join("; ") || `no rule covers ${facts.target.origin.text}`);
}

/** Whether the first rule for this agent and origin has `intercept: false`. `decide` still has the last word. */
export function relaysUnopened(snapshot: Snapshot, agent: string, origin: Origin): boolean {
  return firstRule(snapshot.policy, agent, origin)?.intercept === false;
}

function firstRule(policy: Policy, agent: string, origin: Origin): Rule | undefined {
  return policy.rulesAt(origin).find((rule) => appliesTo(rule, agent));
}

function decideTunnel(policy: Policy, facts: Facts): Verdict {
  const rule = firstRule(policy, facts.agent, facts.target.origin);
  if (rule?.intercept !== false) return refuseUnmatched(facts, "no rule relays this origin unopened");
  return refuseDenied(policy, facts, undefined) ?? grant(rule, facts);
}

function refuseMethod({ method, overrides }: Facts): Verdict | undefined {
  if (!METHOD.test(method) || method === "CONNECT") {
    return refuse("bad_request", "The method cannot be relayed. Send an ordinary method, in upper case.");
  }
  if (!echoesRequest(method) && !overrides?.some(echoesRequest)) return undefined;
  return refuse(
    "denied",
    `TRACE would echo credentials, so it is always refused. ${FINAL}.`,
    "TRACE is always refused",
  );
}

function echoesRequest(method: string): boolean {
  return method === "TRACE" || method === "TRACK";
}

function refuseDenied(policy: Policy, facts: Facts, path: Path | undefined): Verdict | undefined {
  const id = matchDenial(policy, facts, path)?.id;
  if (id === undefined) return undefined;
  const detail = `The operator has ruled this request out. ${FINAL}: only a change to "deny" in the rules can allow it.`;
  return refuse("denied", detail, `deny entry ${id} matches`, id);
}

function refuseEvasion(evasion: Evasion): Verdict {
  const detail =
    evasion.by === "path"
      ? "Servers may read this path as another. Send it in its plain form: exact letter case, no extra slashes or escapes."
      : "Servers may act on this request as on another method. Send that method itself, with no override.";
  return refuse("bad_request", detail, describeEvasion(evasion), evasion.evades.id);
}

function describeEvasion({ evades, by }: Evasion): string {
  return `another reading of its ${by} falls under the guards of rule ${evades.id}`;
}

function grant(rule: Rule, facts: Facts): Verdict {
  const { method, target, pick } = facts;
  if (pick !== undefined && !rule.credentials.includes(pick)) {
    const detail =
      "Postern-Credential names a record that this request may not use. Correct the header or leave it out.";
    return refuse("denied", detail, `rule ${rule.id} does not list the record that was picked`, rule.id);
  }
  const credential = pick ?? rule.credentials[0];
  const addresses = rule.addresses[target.origin.scheme];
  const { callerAuth, guards, capture } = rule;
  return (
    checkGuards(guards, facts) ?? {
      allow: { rule, method, target, credential, callerAuth, addresses, redirects: 0, guards, capture },
    }
  );
}

function decideRedirect(policy: Policy, facts: Facts, path: Path, previous: Grant): Verdict {
  const { rule } = previous;
  const { method, target } = facts;
  const from = previous.target.origin;
  const home = previous.home ?? from;
  const atHome = target.origin.text === home.text;

  if (!rule.redirects) return refuseRedirect(previous, "the rule does not follow redirects");
  if (previous.redirects >= rule.redirects.max) return refuseRedirect(previous, "there were too many redirects");
  if (from.scheme === "https" && target.origin.scheme === "http")
    return refuseRedirect(previous, "it leads from https to http");
  if (facts.secretInLocation && !(atHome && from.text === home.text)) {
    return refuseRedirect(previous, "it would carry a secret to another origin");
  }

  const hop = { ...previous, method, target, home, redirects: previous.redirects + 1 };
  const miss = atHome ? mismatch(rule, facts, path) : `does not list ${target.origin.text} in redirects.origins`;
  // The credential comes from the hop before, never from the rule, so that one dropped on the way stays dropped.
  if (!miss) return guardHop(policy, facts, path, { ...hop, addresses: rule.addresses[home.scheme] }, rule.guards);
  const { origins, addresses } = rule.redirects;
  if (coveringPatterns(target.origin).some((text) => origins.has(text))) {
    const bare = { ...hop, credential: undefined, callerAuth: false, addresses };
    return guardHop(policy, facts, path, bare, rule.guards && guardsAbroad(rule.guards));
  }
  const cause = atHome
    ? "it leaves the rule's methods or paths"
    : 'its origin is not in the rule\'s "redirects.origins"';
  return refuseRedirect(previous, cause, `rule ${rule.id} ${miss}`);
}

/** A redirect must not be a way round the guards that the agent would meet if it asked for the hop itself. */
function guardHop(policy: Policy, facts: Facts, path: Path, hop: Grant, own: RuleGuards | undefined): Verdict {
  const match = matchRule(policy, facts, path);
  if (match && "evades" in match) {
    return refuseRedirect(hop, `servers may disagree on its ${match.by}`, describeEvasion(match), match.evades.id);
  }
  const met = match === hop.rule ? undefined : match?.guards;
  const capture = hop.capture || (match?.capture ?? false);
  return (
    checkGuards(own, facts) ?? checkGuards(met, facts) ?? { allow: { ...hop, guards: joinGuards(own, met), capture } }
  );
}

function refuseRedirect(previous: Grant, cause: string, reason = cause, rule = previous.rule.id): Verdict {
  return refuse("redirect_denied", `The redirect was not followed: ${cause}. ${FINAL}.`, reason, rule);
}

function refuseUnmatched({ method, target }: Facts, reason: string): Verdict {
  const detail = `No rule allows this ${method} request to ${target.origin.text}. ${FINAL}: ask the operator to add one. "postern explain" shows them why.`;
  return refuse("no_rule", detail, reason);
}

function refuse(code: RefusalCode, detail: string, reason?: string, rule?: string): Verdict {
  return { refuse: { code, detail, reason, rule } };
}
