import { withoutQuery } from "../http/message.ts";
import { method as methodName, pathGlob } from "../rules/fields.ts";
import { mayCover } from "../rules/match.ts";
import { nearPath } from "../rules/path-index.ts";
import { readPath } from "../rules/paths.ts";
import { parseTarget, type Target } from "../rules/target.ts";
import type { Snapshot } from "../rules/types.ts";
import { codeOf, type Recorded } from "./exchange.ts";
import { createRestorer } from "./restorer.ts";

/** More than anyone would review, and a bound on what an agent can make this hold. */
const MAX_REQUESTS = 10_000;
const MAX_PATH_LENGTH = 2048;

/** A rule that admits exactly the methods and paths that were refused. */
export interface Proposal {
  readonly origin: string;
  readonly agent: string;
  readonly methods: readonly string[];
  /** How often each was refused. */
  readonly paths: ReadonlyMap<string, number>;
}

export interface Lesson {
  readonly proposals: readonly Proposal[];
  /** How many refusals were left out, for each reason. */
  readonly skipped: ReadonlyMap<string, number>;
}

interface Wanted {
  readonly origin: string;
  readonly agent: string;
  readonly path: string;
  readonly methods: Set<string>;
  count: number;
}

/** Only a request that no rule matched is learned from: every other refusal is something that the operator chose. */
export async function learn(batches: AsyncIterable<Recorded[]>, isPrivate: (host: string) => boolean): Promise<Lesson> {
  const wanted = new Map<string, Wanted>();
  const skipped = new Map<string, number>();
  const snapshotFor = createRestorer();

  /** Gives the reason if the request is left out. */
  function want({ intent, rules }: Recorded): string | undefined {
    const { agent, method, url, overrides = [], masked, pick } = intent;
    const target = parseTarget(url ?? "");
    if (agent === undefined || method === undefined || !target) return "logged only as a count";
    if (masked) return "a secret was in the request";
    if (pick !== undefined) return "asked for a credential";
    if (method === "CONNECT") return "a tunnel that Postern would not open";
    if (isPrivate(target.origin.host)) return "a private address";
    const path = pathOf(target);
    const methods = [method, ...overrides];
    if (!canName(path, methods)) return "a rule cannot name it exactly";
    const snapshot = snapshotFor(rules);
    if (snapshot instanceof Error) return snapshot.message;
    if (isGuarded(snapshot, target)) return "a new rule would go round a guarded one";
    const key = `${agent} ${target.origin.text} ${path}`;
    if (wanted.size >= MAX_REQUESTS && !wanted.has(key)) return `past the first ${MAX_REQUESTS} paths`;
    const entry = wanted.get(key) ?? { origin: target.origin.text, agent, path, methods: new Set(), count: 0 };
    for (const name of methods) entry.methods.add(name);
    entry.count++;
    wanted.set(key, entry);
    return undefined;
  }

  for await (const batch of batches) {
    for (const exchange of batch) {
      const code = codeOf(exchange);
      if (exchange.intent.verdict === "allow" && code !== "address_denied" && code !== "redirect_denied") continue;
      const reason = code === "no_rule" ? want(exchange) : `refused as ${code}`;
      if (reason) skipped.set(reason, (skipped.get(reason) ?? 0) + (exchange.count ?? 1));
    }
  }
  return { proposals: propose([...wanted.values()]), skipped };
}

/** Paths share a rule only when they want the same methods, or the rule would admit pairs that nobody asked for. */
function propose(wanted: readonly Wanted[]): Proposal[] {
  const proposals = new Map<string, Proposal & { paths: Map<string, number> }>();
  const sorted = wanted.toSorted((a, b) => a.origin.localeCompare(b.origin) || a.path.localeCompare(b.path));
  for (const { origin, agent, path, count, ...entry } of sorted) {
    const methods = [...entry.methods].sort();
    const key = `${agent} ${origin} ${methods}`;
    const proposal = proposals.get(key) ?? { origin, agent, methods, paths: new Map() };
    proposal.paths.set(path, count);
    proposals.set(key, proposal);
  }
  return [...proposals.values()];
}

/** For any agent and method: whoever guards a path does not mean it to be open to the rest. */
function isGuarded({ policy }: Snapshot, target: Target): boolean {
  const path = readPath(target.path);
  if (typeof path === "string") return true;
  return nearPath(policy.rulesAt(target.origin), path).some((rule) => rule.guards && mayCover(rule, path));
}

function pathOf({ path }: Target): string {
  // A copy, since a slice would keep the whole query in memory.
  return structuredClone(withoutQuery(path));
}

/** A rule would take a `*` in the path as a wildcard. */
function canName(path: string, methods: readonly string[]): boolean {
  if (path.length > MAX_PATH_LENGTH || path.includes("*") || pathGlob.safeParse(path).data !== path) return false;
  return methods.every((name) => methodName.safeParse(name).data === name);
}
