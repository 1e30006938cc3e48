import { appliesTo } from "./match.ts";
import type { Origin } from "./target.ts";
import type { Rule, Snapshot } from "./types.ts";

const bound = new WeakMap<readonly Rule[], readonly string[]>();

/** The records that any rule binds to an origin, for any agent: those whose secrets it could echo. */
export function credentialsAt(snapshot: Snapshot, origin: Origin): readonly string[] {
  const rules = snapshot.policy.rulesAt(origin);
  let names = bound.get(rules);
  if (!names) {
    names = credentialsIn(rules);
    bound.set(rules, names);
  }
  return names;
}

/** The variables to fill with a placeholder, so that an agent's SDKs start. */
export function placeholdersOf(snapshot: Snapshot, agent: string): readonly string[] {
  return credentialsOf(snapshot, agent).flatMap((name) => snapshot.credentials.get(name)?.placeholders ?? []);
}

/** The records that an agent's requests can be given. */
export function credentialsOf(snapshot: Snapshot, agent: string): readonly string[] {
  return credentialsIn(snapshot.policy.rules.filter((rule) => appliesTo(rule, agent)));
}

function credentialsIn(rules: readonly Rule[]): string[] {
  return [...new Set(rules.flatMap((rule) => rule.credentials))];
}
