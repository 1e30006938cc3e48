import { hash } from "node:crypto";
import { RulesError } from "./errors.ts";
import { compileGuards } from "./guards.ts";
import { indexByOrigin } from "./origins.ts";
import { matchAnyReading, matchAsWritten, type PathMatcher } from "./paths.ts";
import { formatDuration } from "./quantities.ts";
import { formatRange } from "./ranges.ts";
import { type DenyEntry, denial, type RuleEntry, type RulesFile, rule, rulesFile } from "./schema.ts";
import { settingsOf } from "./settings.ts";
import type { Policy, Rule, Scope, Snapshot } from "./types.ts";
import * as z from "./zod.ts";

const RECORDED_VERSION = 1;

/** The stored form of a snapshot: only what decisions depend on. Entries are spelled as in a rules file. */
const recordedRules = z.strictObject({
  version: z.literal(RECORDED_VERSION),
  agents: z.array(z.string()),
  /** Each record's type, by name. It is `none` only for a record with no secret at all. */
  credentials: z.record(z.string(), z.string()),
  rules: z.array(rule.required({ id: true })),
  deny: z.array(denial.required({ id: true })),
});

type Decisive = z.output<typeof recordedRules>;
type Named<Entry> = Entry & { readonly id: string };

/** Compiles a valid rules file that lies in `folder`. */
export function snapshotOf(file: RulesFile, folder: string): Snapshot {
  const settings = settingsOf(file, folder);
  const [rules, deny] = [file.rules ?? [], file.deny ?? []];
  const taken = new Set([...rules, ...deny].flatMap(({ id }) => id ?? []));
  const decisive: Decisive = {
    version: RECORDED_VERSION,
    agents: [...settings.agents.keys()],
    credentials: Object.fromEntries(
      [...settings.credentials].map(([name, { type, sources }]) => [
        name,
        type === "none" && sources.length > 0 ? "headers" : type,
      ]),
    ),
    rules: withIds(rules, "", taken),
    deny: withIds(deny, "deny:", taken),
  };
  return { ...settings, ...seal(record(decisive)), policy: compile(decisive) };
}

/** Rebuilds a snapshot that decides as the recorded one did. It has no credential records, and default settings. */
export function restore(recorded: unknown): Snapshot {
  const { data } = recordedRules.safeParse(recorded);
  if (!data) throw new RulesError("The recorded rules are damaged, or come from a newer version of Postern.");
  const agents = Object.fromEntries(data.agents.map((name) => [name, null]));
  const settings = settingsOf({ ...rulesFile.parse({ version: 1 }), agents, rules: [] }, "/");
  return { ...settings, ...seal(recorded), policy: compile(data) };
}

function seal(recorded: unknown): Pick<Snapshot, "hash" | "recorded"> {
  return { hash: hash("sha256", JSON.stringify(recorded)), recorded };
}

function record(decisive: Decisive): unknown {
  return { ...decisive, rules: decisive.rules.map(spell), deny: decisive.deny.map(spell) };
}

function spell(entry: Partial<RuleEntry>): unknown {
  const { origin, addresses, limit, redirects } = entry;
  const spelled: Record<string, unknown> = { ...entry };
  if (origin) spelled.origin = origin.map(({ text }) => text);
  if (addresses) spelled.addresses = addresses.map(formatRange);
  if (limit) spelled.limit = { ...limit, per: formatDuration(limit.per) };
  if (redirects) {
    const origins = redirects.origins?.map(({ text }) => text);
    spelled.redirects = { ...redirects, origins, addresses: redirects.addresses?.map(formatRange) };
  }
  return spelled;
}

/** An id that is left out comes from what the entry matches, so that it outlasts edits to the rest of the file. */
function withIds<Entry extends DenyEntry>(
  entries: readonly Entry[],
  prefix: string,
  taken: Set<string>,
): Named<Entry>[] {
  const repeats = new Map<string, number>();
  return entries.map((entry) => {
    if (entry.id) return { ...entry, id: entry.id };
    const { origin = [], agents, methods, paths } = entry;
    let stem = prefix + (origin[0]?.text.replace("https://", "") ?? "any");
    if (origin.length > 1 || agents || methods || paths) {
      stem += `#${hash("sha256", JSON.stringify([origin.map(({ text }) => text), agents, methods, paths])).slice(0, 6)}`;
    }
    let id = stem;
    while (taken.has(id)) {
      repeats.set(stem, (repeats.get(stem) ?? 1) + 1);
      id = `${stem}~${repeats.get(stem)}`;
    }
    taken.add(id);
    return { ...entry, id };
  });
}

function compile(decisive: Decisive): Policy {
  const rules = decisive.rules.map((entry) => compileRule(entry, decisive.credentials));
  const deny = decisive.deny.map((entry) => compileScope(entry, matchAnyReading));
  return { rules, deny, rulesAt: indexByOrigin(rules), denyAt: indexByOrigin(deny) };
}

function compileScope(entry: Named<DenyEntry>, match: (globs: readonly string[]) => PathMatcher): Scope {
  const { id, origin, agents, methods, paths } = entry;
  return {
    id,
    origins: origin,
    agents: agentSet(agents),
    methods: methods && new Set(methods),
    paths,
    matchesPath: paths && match(paths),
  };
}

function compileRule(entry: Named<RuleEntry>, types: Decisive["credentials"]): Rule {
  const { id, origin, paths, credential = [], addresses = [], redirects } = entry;
  const carriesSecret = credential.some((name) => types[name] !== "none");
  const guards = compileGuards(id, entry);
  const { agents, methods, matchesPath } = compileScope(entry, matchAsWritten);
  // Not spread: V8 gives an object that grows from a copy a slower and larger layout.
  return {
    id,
    origins: origin,
    agents,
    methods,
    paths,
    matchesPath,
    credentials: credential,
    carriesSecret,
    callerAuth: entry.callerAuth === "keep",
    intercept: entry.intercept ?? true,
    addresses: { https: { ranges: addresses, confined: false }, http: { ranges: addresses, confined: carriesSecret } },
    guards,
    matchesAnyReading: guards && paths && matchAnyReading(paths),
    capture: entry.capture ?? false,
    pagesOnSamePath: entry.pagination === "same-path",
    redirects: redirects && {
      origins: new Set(redirects.origins?.map(({ text }) => text)),
      addresses: { ranges: redirects.addresses ?? [], confined: false },
      max: redirects.max,
    },
  };
}

function agentSet(names: readonly string[] | undefined): ReadonlySet<string> | undefined {
  return names && !names.includes("*") ? new Set(names) : undefined;
}
