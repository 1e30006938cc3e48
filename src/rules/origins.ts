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

function withHost({ scheme, port, authority: old }: Origin, host: string): OriginPattern {
  const authority = old.endsWith(`:${port}`) ? `${host}:${port}` : host;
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
  const byPattern = new Map<string, { position: number; owned: OriginPattern | undefined }[]>();
  entries.forEach(({ origins, carriesSecret }, position) => {
    if (!origins) everywhere.push(position);
    for (const pattern of origins ?? []) {
      const listed = byPattern.get(pattern.text) ?? [];
      listed.push({ position, owned: carriesSecret && isWildcard(pattern) ? pattern : undefined });
      byPattern.set(pattern.text, listed);
    }
  });

  // `parseOrigin` hands out one object for each spelling, from a bounded cache, so this is bounded too.
  const found = new WeakMap<OriginPattern, readonly Entry[]>();
  return (subject) => {
    let covering = found.get(subject);
    if (covering) return covering;
    const positions = new Set(everywhere);
    for (const text of coveringPatterns(subject)) {
      for (const { position, owned } of byPattern.get(text) ?? []) {
        if (!owned || sharesOwner(owned, subject.host)) positions.add(position);
      }
    }
    covering = [...positions].sort((a, b) => a - b).map((position) => entries[position] as Entry);
    found.set(subject, covering);
    return covering;
  };
}
