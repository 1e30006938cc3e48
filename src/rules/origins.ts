import { createRequire } from "node:module";
import { isIP } from "node:net";
import { type Origin, parseOrigin, type UrlScheme } from "./target.ts";

/** An origin whose host may be `*` or start with `*.`, in the same canonical spelling. */
export type OriginPattern = Origin;

const PATTERN = /^(?:(https?):\/\/)?(\*\.|\*(?=$|[:/]))?([^/]*)\/?$/i;
/** Takes the place of `*` while the rest is parsed as a real origin. */
const STAND_IN = "x";

/** Reads `[scheme://]host[:port]`. Without a scheme it is `https`. */
export function parseOriginPattern(written: string): OriginPattern | undefined {
  const [, scheme = "https", wildcard = "", rest = ""] = PATTERN.exec(written) ?? [];
  const origin = parseOrigin(scheme.toLowerCase() as UrlScheme, wildcard.replace("*", STAND_IN) + rest);
  if (!origin || !wildcard) return origin;
  return withHost(origin, `*${origin.host.slice(STAND_IN.length)}`);
}

export function isWildcard(pattern: OriginPattern): boolean {
  return pattern.host.startsWith("*");
}

/** The text of each pattern that covers all of `subject`, its own first. Patterns overlap only by one covering the other. */
export function coveringPatterns(subject: OriginPattern): string[] {
  const { host } = subject;
  const texts = [subject.text];
  if (!isIP(host)) {
    for (let dot = host.indexOf(".", isWildcard(subject) ? 2 : 0); dot !== -1; dot = host.indexOf(".", dot + 1)) {
      texts.push(withHost(subject, `*${host.slice(dot)}`).text);
    }
  }
  if (host !== "*") texts.push(withHost(subject, "*").text);
  return texts;
}

/** Whether `host`, which the wildcard covers, has the same owner as the name after the `*.`. */
export function sharesOwner(wildcard: OriginPattern, host: string): boolean {
  const owner = ownerOf(wildcard.host.slice("*.".length));
  return owner !== null && owner === ownerOf(host.replace("*", STAND_IN));
}

const require = createRequire(import.meta.url);

/** The registrable domain. The Public Suffix List is large, so it loads only for a wildcard that carries a secret. */
function ownerOf(host: string): string | null {
  const { getDomain } = require("tldts") as typeof import("tldts");
  return getDomain(host, { allowPrivateDomains: true, extractHostname: false });
}

export function withHost({ scheme, port, authority: old }: Origin, host: string): OriginPattern {
  const name = host.includes(":") ? `[${host}]` : host;
  const authority = old.endsWith(`:${port}`) ? `${name}:${port}` : name;
  return { scheme, host, port, authority, text: `${scheme}://${authority}` };
}

export interface Scoped {
  /** Absent: every origin. */
  readonly origins: readonly OriginPattern[] | undefined;
  /** Its wildcards stop at a host with another owner. */
  readonly carriesSecret?: boolean;
}

/** Gives the entries that cover an origin or a pattern, in the order in which they were written. */
export type OriginIndex<Entry> = (subject: OriginPattern) => readonly Entry[];

export function indexByOrigin<Entry extends Scoped>(entries: readonly Entry[]): OriginIndex<Entry> {
  const everywhere: number[] = [];
  const byPattern = new Map<string, { pattern: OriginPattern; open: number[]; owned: number[] }>();
  entries.forEach(({ origins, carriesSecret }, position) => {
    if (!origins) everywhere.push(position);
    for (const pattern of origins ?? []) {
      const listed = byPattern.get(pattern.text) ?? { pattern, open: [], owned: [] };
      (carriesSecret && isWildcard(pattern) ? listed.owned : listed.open).push(position);
      byPattern.set(pattern.text, listed);
    }
  });

  // Origins under the same patterns share one list, so that what is kept for a list does not grow with the hosts asked for.
  const lists = new Map<string, readonly Entry[]>();
  function listFor(subject: OriginPattern): readonly Entry[] {
    const groups = [everywhere];
    let key = "";
    for (const { pattern, open, owned } of coveringPatterns(subject).flatMap((text) => byPattern.get(text) ?? [])) {
      const sameOwner = owned.length > 0 && sharesOwner(pattern, subject.host);
      groups.push(open, sameOwner ? owned : []);
      key += `${pattern.text} ${sameOwner} `;
    }
    const list = lists.get(key) ?? [...new Set(groups.flat())].sort((a, b) => a - b).map((at) => entries[at] as Entry);
    lists.set(key, list);
    return list;
  }

  // `parseOrigin` hands out one object for each spelling, from a bounded cache, so this is bounded too.
  const found = new WeakMap<OriginPattern, readonly Entry[]>();
  return (subject) => {
    let covering = found.get(subject);
    if (!covering) {
      covering = listFor(subject);
      found.set(subject, covering);
    }
    return covering;
  };
}
