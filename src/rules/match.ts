import { nearPath } from "./path-index.ts";
import type { Path } from "./paths.ts";
import type { Facts, Policy, Rule, Scope } from "./types.ts";

/** The request is not quite a guarded rule's, but a server may take it for one that is. */
export interface Evasion {
  readonly evades: Rule;
  readonly by: "path" | "method";
}

export function appliesTo(scope: Scope, agent: string): boolean {
  return scope.agents?.has(agent) ?? true;
}

/** The first rule that matches, unless the request would get round a guard on its way there. */
export function matchRule(policy: Policy, facts: Facts, path: Path): Rule | Evasion | undefined {
  let first: Rule | undefined;
  let passedOver: Rule | undefined;
  for (const rule of nearPath(policy.rulesAt(facts.target.origin), path)) {
    if (!first && !mismatch(rule, facts, path)) first = rule;
    else if (rule.guards && appliesTo(rule, facts.agent) && mayActAs(rule, facts) && mayCover(rule, path)) {
      if (rule.matchesPath?.(path) === false) return { evades: rule, by: "path" };
      if (!first) passedOver ??= rule;
    }
  }
  return first && passedOver ? { evades: passedOver, by: "method" } : first;
}

/** Without a path, as for a tunnel, every entry for the agent and origin matches. */
export function matchDenial(policy: Policy, facts: Facts, path: Path | undefined): Scope | undefined {
  const entries = policy.denyAt(facts.target.origin);
  for (const entry of path ? nearPath(entries, path) : entries) {
    if (!appliesTo(entry, facts.agent)) continue;
    if (!path || (mayActAs(entry, facts) && (entry.matchesPath?.(path) ?? true))) return entry;
  }
  return undefined;
}

/** Why a rule for the request's origin does not match it, if it does not. */
export function mismatch(rule: Rule, facts: Facts, path: Path): string | undefined {
  const { methods, matchesPath } = rule;
  if (!appliesTo(rule, facts.agent)) return "is for other agents";
  if (!rule.intercept) return "relays only unopened tunnels";
  if (methods && !methods.has(facts.method)) return "does not list this method";
  if (methods && facts.overrides?.some((it) => !methods.has(it)))
    return "does not list the method that an override asks for";
  return matchesPath && !matchesPath(path) ? "does not cover this path" : undefined;
}

/** Whether any reading of the path is one of a guarded rule's. */
export function mayCover(rule: Rule, path: Path): boolean {
  return rule.matchesAnyReading?.(path) ?? true;
}

/** Servers follow overrides, and answer HEAD by running GET. */
function mayActAs({ methods }: Scope, { method, overrides }: Facts): boolean {
  if (!methods) return true;
  const isListed = (name: string): boolean => methods.has(name) || (name === "HEAD" && methods.has("GET"));
  return isListed(method) || (overrides?.some(isListed) ?? false);
}
