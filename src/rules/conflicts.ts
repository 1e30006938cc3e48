import { holdsSecret } from "./credential-definition.ts";
import { GUARD_KEYS } from "./guard-schema.ts";
import { indexByOrigin, isWildcard, type OriginPattern, sharesOwner } from "./origins.ts";
import { type KeyPath, type Problem, problem, quote, suggest } from "./problems.ts";
import { rangesOverlap } from "./ranges.ts";
import type { DenyEntry, RuleEntry, RulesFile } from "./schema.ts";
import { agentsOf } from "./settings.ts";

// What is wrong between the parts of a file in which each value is well formed.

interface Placed {
  readonly at: KeyPath;
  readonly entry: DenyEntry & Partial<RuleEntry>;
  readonly origins: readonly OriginPattern[] | undefined;
}

const PLAINTEXT_KEYS = ["methods", "paths", "credential", "redirects", "pagination", "capture", ...GUARD_KEYS] as const;

/** `places` gives each rule's position in the file as written, where a preset is one entry. */
export function* conflictsIn(file: RulesFile, places: readonly number[]): Generator<Problem> {
  const agents = new Set(Object.keys(agentsOf(file)));
  const credentials = new Map(Object.entries(file.credentials ?? {}));
  const place = (section: "rules" | "deny"): Placed[] =>
    (file[section] ?? []).map((entry, index) => ({
      at: [section, section === "rules" ? (places[index] as number) : index],
      entry: entry as RuleEntry,
      origins: entry.origin,
    }));
  const [rules, deny] = [place("rules"), place("deny")];

  if (agents.size === 0) yield problem(["agents"], 'is empty. Name an agent, or remove the key to get "default".');
  yield* overlappingCallers(file);

  const ids = new Set<string>();
  for (const { at, entry } of [...rules, ...deny]) {
    if (entry.id && ids.has(entry.id)) yield problem([...at, "id"], "is already in use. Give each entry its own.");
    if (entry.id) ids.add(entry.id);
    yield* undefinedNames(
      [...at, "agents"],
      entry.agents?.map((name) => (name === "*" ? undefined : name)),
      agents,
      "agents",
    );
  }

  for (const rule of rules) {
    const names = rule.entry.credential;
    yield* undefinedNames([...rule.at, "credential"], names, credentials, "credentials");
    yield* contradictions(rule);
    if (names?.some((name) => holdsSecret(credentials.get(name)))) yield* exposures(rule, agents.size);
  }
  yield* blindSpots([...rules, ...deny]);

  const login = file.upstream?.proxy?.credential;
  if (login === undefined) return;
  const at = ["upstream", "proxy", "credential"];
  yield* undefinedNames(at, [login], credentials, "credentials");
  if (!["basic", "bearer", undefined].includes(credentials.get(login)?.type)) {
    yield problem(at, "names a record that cannot log in to a proxy. Use one of type basic or bearer.");
  }
  if (rules.some(({ entry }) => entry.credential?.includes(login))) {
    yield problem(at, "names a record that a rule also sends to an origin. Give the proxy a record of its own.");
  }
}

function* undefinedNames(
  at: KeyPath,
  names: readonly (string | undefined)[] | undefined,
  defined: ReadonlySet<string> | ReadonlyMap<string, unknown>,
  section: string,
): Generator<Problem> {
  for (const [index, name] of names?.entries() ?? []) {
    if (name === undefined || defined.has(name)) continue;
    const fix = suggest(name, [...defined.keys()], "Define it there, or correct the name.");
    yield { at: [...at, index], message: `${quote(name)} is not defined under the file's "${section}". ${fix}` };
  }
}

function* overlappingCallers(file: RulesFile): Generator<Problem> {
  const ranges = Object.entries(agentsOf(file)).flatMap(([agent, definition]) =>
    (definition?.from ?? []).map((range, index) => ({ agent, range, index })),
  );
  for (const [position, { agent, range, index }] of ranges.entries()) {
    const other = ranges.find((it, at) => at < position && it.agent !== agent && rangesOverlap(it.range, range));
    if (!other) continue;
    yield problem(
      ["agents", agent, "from", index],
      `overlaps that of ${quote(other.agent)}. Give an address to one agent only.`,
    );
  }
}

function* contradictions({ at, entry }: Placed): Generator<Problem> {
  if (entry.callerAuth && entry.credential) {
    yield problem(
      [...at, "callerAuth"],
      "would mix the caller's login with the record's. Remove it, or \"credential\".",
    );
  }
  if (entry.methods?.includes("TRACE"))
    yield problem([...at, "methods"], "has TRACE, which is always refused. Remove it.");
  if (entry.redirects?.addresses && !entry.redirects.origins) {
    yield problem(
      [...at, "redirects", "addresses"],
      'applies only to "redirects.origins". Add those, or move it up to the rule.',
    );
  }
  if (entry.mcp && entry.graphql) {
    yield problem([...at, "graphql"], 'and "mcp" cannot both fit one request. Give each a rule of its own.', true);
  }
  if (entry.intercept !== false) return;
  for (const key of PLAINTEXT_KEYS) {
    if (entry[key]) yield problem([...at, key], 'needs the plaintext. Remove it, or "intercept: false".', true);
  }
  if (entry.origin?.some(({ scheme }) => scheme === "http")) {
    yield problem([...at, "intercept"], "can be false only for TLS. Use https:// origins in this rule.");
  }
}

/** Ways in which a rule would give its secret to more than was meant. */
function* exposures({ at, entry }: Placed, agentCount: number): Generator<Problem> {
  if (agentCount > 1 && !entry.agents) {
    yield problem(
      [...at, "credential"],
      'would serve every agent. Add "agents" to the rule: their names, or ["*"] for all.',
    );
  }
  for (const [index, pattern] of entry.origin?.entries() ?? []) {
    const here = [...at, "origin", index];
    if (isWildcard(pattern) && !sharesOwner(pattern, pattern.host)) {
      yield problem(here, "is a wildcard over hosts with different owners, and the rule has a secret. Name the hosts.");
    }
    if (pattern.scheme === "http" && !entry.addresses) {
      yield problem(here, 'would get a secret in plain text. Use https://, or add "addresses" to say where it may go.');
    }
  }
}

/** An unopened tunnel would be a way round any entry for the same origin and agent that looks inside. */
function* blindSpots(entries: readonly Placed[]): Generator<Problem> {
  const tunnels = entries.filter(({ entry }) => entry.intercept === false);
  if (tunnels.length === 0) return;
  const readers = entries.filter(({ entry }) => entry.intercept !== false && PLAINTEXT_KEYS.some((key) => entry[key]));
  const [tunnelsAt, readersAt] = [indexByOrigin(tunnels), indexByOrigin(readers)];
  const clashes = new Map<Placed, Placed>();
  for (const tunnel of tunnels) {
    const reader = tunnel.origins?.flatMap(readersAt).find((other) => shareAgents(tunnel, other));
    if (reader) clashes.set(tunnel, reader);
  }
  for (const reader of readers) {
    for (const tunnel of reader.origins?.flatMap(tunnelsAt) ?? [])
      if (shareAgents(tunnel, reader)) clashes.set(tunnel, reader);
  }
  for (const [tunnel, { at }] of clashes) {
    const other = `entry ${Number(at[1]) + 1} of "${String(at[0])}"`;
    yield problem(
      [...tunnel.at, "intercept"],
      `hides the plaintext that ${other} needs. Give the two different origins or agents.`,
    );
  }
}

function shareAgents({ entry: { agents: a } }: Placed, { entry: { agents: b } }: Placed): boolean {
  return !a || !b || b.includes("*") || a.some((name) => name === "*" || b.includes(name));
}
