import { type Condition, PARAMETERS, readPreset, type Template } from "./preset-files.ts";
import { type Problem, problem } from "./problems.ts";
import { type PresetEntry, type RuleEntry, type RulesFile, rule, type WrittenFile } from "./schema.ts";

export interface Expansion {
  readonly file: RulesFile;
  /** For each of its rules, the position of the entry that was written. */
  readonly places: readonly number[];
  readonly problems: readonly Problem[];
}

/** Puts the rules that each preset stands for in its place. */
export function expandPresets(written: WrittenFile): Expansion {
  const problems: Problem[] = [];
  const uses = new Map<string, number>();
  const groups = (written.rules ?? []).map((entry, index): RuleEntry[] => {
    if (!("preset" in entry)) return [entry];
    const use = (uses.get(entry.preset) ?? 0) + 1;
    uses.set(entry.preset, use);
    const conditions = conditionsOf(entry, written);
    const templates = readPreset(entry.preset).rules.filter(({ when = [] }) => when.every((it) => conditions[it]));
    problems.push(...faultsOf(entry, templates, index));
    const stem = entry.id ?? (use > 1 ? `${entry.preset}~${use}` : entry.preset);
    return templates.flatMap((template) => fill(template, entry, stem));
  });
  const places = groups.flatMap((group, index) => group.map(() => index));
  return { file: { ...written, rules: groups.flat() }, places, problems };
}

function conditionsOf(entry: PresetEntry, file: WrittenFile): Record<Condition, boolean> {
  const { origin, access, credential } = entry;
  return {
    mirror: origin !== undefined,
    public: origin === undefined,
    read: access !== "write",
    write: access === "write",
    login: credential !== undefined,
    anonymous: credential === undefined,
    lfsUploads: entry.lfsUploads === true,
    narrowed: entry.narrowed ?? credential?.every((name) => isNarrowedApp(name, entry, file)) ?? false,
  };
}

/** Whether the record's tokens reach no repository beyond the entry's. */
function isNarrowedApp(name: string, { repositories = [] }: PresetEntry, file: WrittenFile): boolean {
  const record = file.credentials?.[name];
  if (record?.type !== "github-app" || !record.repositories) return false;
  // A record may leave out the owner, which is the installation's: then every owner here must have the repository.
  const listed = repositories.map((it) => it.toLowerCase());
  const owners = [...new Set(listed.map((it) => it.split("/")[0]))];
  return record.repositories
    .flatMap((it) => (it.includes("/") ? it : owners.map((owner) => `${owner}/${it}`)))
    .every((it) => listed.includes(it.toLowerCase()) || listed.includes(it.toLowerCase().replace(/\/.*/, "/*")));
}

function* faultsOf(entry: PresetEntry, templates: readonly Template[], index: number): Generator<Problem> {
  const { takes = [], needs = [] } = readPreset(entry.preset);
  const fault = (key: string, message: string): Problem => problem(["rules", index, key], message, true);
  for (const key of PARAMETERS) {
    if (entry[key] === undefined) {
      if (needs.includes(key)) yield fault(key, `is missing. The ${entry.preset} preset needs it.`);
    } else if (!takes.includes(key)) yield fault(key, `is not a key of the ${entry.preset} preset. Remove it.`);
  }
  if (entry.access === "write" && takes.includes("access") && !(entry.credential && entry.repositories)) {
    yield fault("access", 'can be write only with "credential" and "repositories". Add them.');
  }
  if (entry.lfsUploads && takes.includes("lfsUploads") && entry.access !== "write") {
    yield fault("lfsUploads", 'needs "access: write". Add that, or remove this.');
  }
  if (entry.redirects && !entry.origin) yield fault("redirects", "is only for a mirror. Remove it.");
  if (entry.credential && templates.length > 0 && !templates.some(({ credential }) => credential)) {
    yield fault("credential", 'is only for a mirror. Name that under "origin", or remove this.');
  }
}

function fill(template: Template, entry: PresetEntry, stem: string): RuleEntry[] {
  const { when, credential, ...keys } = template;
  const { agents, addresses, labels, approve, limit, capture, repositories = ["*/*"] } = entry;
  const mirrors = when?.includes("mirror") ? (entry.origin ?? []) : [undefined];
  return mirrors.map((mirror, index) => {
    const values = { "{base}": [mirror?.path ?? ""], "{repository}": repositories };
    const paths = template.paths?.flatMap((path) => {
      const found = Object.entries(values).find(([mark]) => path.includes(mark));
      return found ? found[1].map((value) => path.replace(found[0], () => value)) : path;
    });
    const own = rule.parse({ origin: mirror?.origin.text, ...keys, paths });
    return {
      ...own,
      id: `${stem}:${template.id}${index > 0 ? `-${index + 1}` : ""}`,
      credential: credential && entry.credential,
      redirects: mirror ? entry.redirects : own.redirects,
      ...{ agents, addresses, labels, approve, limit, capture },
    };
  });
}
