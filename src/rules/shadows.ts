import { nearPath } from "./path-index.ts";
import { type Path, readPath } from "./paths.ts";
import type { Policy, Rule, Scope } from "./types.ts";

/** Each rule that can never apply, with the `deny` entry or earlier rule that takes all of its requests. */
export function shadowedRules({ rules, rulesAt, denyAt }: Policy): [rule: Rule, by: Scope][] {
  return rules.flatMap((rule): [Rule, Scope][] => {
    // Whatever takes all of its paths takes the first. A valid glob is a valid path.
    const path = readPath(rule.paths?.[0] ?? "/") as Path;
    const takers = rule.origins.map((origin) => {
      const candidates = nearPath(rulesAt(origin), path);
      const earlier = candidates.slice(0, Math.max(candidates.indexOf(rule), 0));
      return (
        nearPath(denyAt(origin), path).find((entry) => covers(entry, rule)) ??
        earlier.find((other) => covers(other, rule))
      );
    });
    return takers.every(Boolean) ? [[rule, takers[0] as Scope]] : [];
  });
}

export function covers(wide: Scope, narrow: Scope): boolean {
  return (
    coversPaths(wide.paths, narrow.paths) &&
    includesAll(wide.agents, narrow.agents) &&
    includesAll(wide.methods, narrow.methods)
  );
}

function includesAll(wide: ReadonlySet<string> | undefined, narrow: ReadonlySet<string> | undefined): boolean {
  return !wide || (narrow !== undefined && [...narrow].every((item) => wide.has(item)));
}

/** Sees only a glob that is the same, or that ends in `**` above the other, so it never warns wrongly. */
function coversPaths(wide: readonly string[] | undefined, narrow: readonly string[] = ["/**"]): boolean {
  const isAbove = (glob: string, path: string): boolean =>
    glob.endsWith("/**") && `${path}/`.startsWith(glob.slice(0, -2));
  return !wide || narrow.every((path) => wide.some((glob) => glob === path || isAbove(glob, path)));
}
