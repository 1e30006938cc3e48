import { indexByOrigin, type OriginPattern, parseOriginPattern, withHost } from "./origins.ts";
import { covers } from "./shadows.ts";
import type { Policy, Rule, Scope } from "./types.ts";

/** `entry` denies a host for `https` on 443, as a bare host does, and `rule` still reaches it at `origin`. */
export interface Gap {
  readonly entry: Scope;
  readonly rule: Rule;
  readonly origin: OriginPattern;
}

interface Reach {
  readonly rule: Rule;
  readonly origin: OriginPattern;
  /** The same hosts, for `https` on 443. */
  readonly origins: readonly [OriginPattern];
}

const ANY_HOST = parseOriginPattern("*") as OriginPattern;

/** One gap for each entry and origin that no other entry closes. */
export function gapsInDeny(policy: Policy): Gap[] {
  const gaps = new Map<string, Gap>();
  for (const gap of sameHosts(policy)) {
    const { entry, rule, origin } = gap;
    const key = `${origin.text} ${entry.id}`;
    if (gaps.has(key) || !meet(entry.agents, rule.agents) || !meet(entry.methods, rule.methods)) continue;
    if (!policy.denyAt(origin).some((other) => covers(other, entry) || covers(other, rule))) gaps.set(key, gap);
  }
  return [...gaps.values()];
}

/** Either side may be the wildcard that covers the other. */
function* sameHosts({ rules, deny, denyAt }: Policy): Generator<Gap> {
  const reaches = rules.flatMap(reachesOf);
  for (const { rule, origin, origins } of reaches)
    for (const entry of denyAt(origins[0])) yield { entry, rule, origin };
  const reachesAt = indexByOrigin(reaches);
  for (const entry of deny) {
    for (const denied of entry.origins ?? []) {
      for (const { rule, origin } of reachesAt(denied)) yield { entry, rule, origin: withHost(origin, denied.host) };
    }
  }
}

function reachesOf(rule: Rule): Reach[] {
  const redirected = [...(rule.redirects?.origins ?? [])].flatMap((text) => parseOriginPattern(text) ?? []);
  return [...rule.origins, ...redirected]
    .filter(({ scheme, port }) => scheme !== ANY_HOST.scheme || port !== ANY_HOST.port)
    .map((origin) => ({ rule, origin, origins: [withHost(ANY_HOST, origin.host)] }));
}

function meet(a: ReadonlySet<string> | undefined, b: ReadonlySet<string> | undefined): boolean {
  return !a || !b || [...a].some((item) => b.has(item));
}
