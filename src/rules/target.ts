import { LRUCache } from "lru-cache";

export type UrlScheme = "http" | "https";

/** An origin in its one canonical spelling, so that two are the same exactly when their `text` is. */
export interface Origin {
  readonly scheme: UrlScheme;
  /** Lower case, punycode, no trailing dot; an IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
  /** As it goes in `Host`: brackets on IPv6, no default port. */
  readonly authority: string;
  readonly text: string;
}

export interface Target {
  readonly origin: Origin;
  /** Path and query, byte for byte as the agent wrote them. */
  readonly path: string;
}

const DEFAULT_PORTS = { http: 80, https: 443 } as const;
// `URL` would skip or reinterpret userinfo, white space, escapes and slashes; another parser might not.
const AUTHORITY = /^(?:\[[0-9a-f:.]+\]|[\w.\u00a1-\uffff-]+)(?::\d{0,5})?$/i;
const HOST_NAME = /^[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*$/;
const ABSOLUTE_URL = /^(https?):\/\/([^/?#]*)(.*)$/is;
const MAX_NAME_LENGTH = 253;
const MAX_AUTHORITY_LENGTH = 300;

const known = {
  http: new LRUCache<string, Origin>({ max: 4096 }),
  https: new LRUCache<string, Origin>({ max: 4096 }),
};

/** Reads `host[:port]`. Gives nothing for what is not exactly that. */
export function parseOrigin(scheme: UrlScheme, authority: string): Origin | undefined {
  let origin = known[scheme].get(authority);
  if (!origin) {
    origin = canonicalOrigin(scheme, authority);
    // The key is copied: as a slice it would keep its whole URL in memory.
    if (origin) known[scheme].set(Buffer.from(authority).toString(), origin);
  }
  return origin;
}

/** Reads an absolute `http` or `https` URL without normalising its path or query. */
export function parseTarget(url: string): Target | undefined {
  const [, scheme, authority = "", rest = ""] = ABSOLUTE_URL.exec(url) ?? [];
  const origin = scheme && parseOrigin(scheme.toLowerCase() as UrlScheme, authority);
  return origin ? { origin, path: rest.startsWith("/") ? rest : `/${rest}` } : undefined;
}

export function urlOf(target: Target): string {
  return target.origin.text + target.path;
}

function canonicalOrigin(scheme: UrlScheme, written: string): Origin | undefined {
  if (written.length > MAX_AUTHORITY_LENGTH || !AUTHORITY.test(written)) return undefined;
  const url = URL.parse(`${scheme}://${written}`);
  if (!url || url.port === "0") return undefined;
  const name = url.hostname.replace(/\.$/, "");
  const isIpv6 = name.startsWith("[");
  if (!isIpv6 && (name.length > MAX_NAME_LENGTH || !HOST_NAME.test(name))) return undefined;
  // `URL` writes some names in a punycode that it does not read back.
  if (name.includes("xn--") && !URL.canParse(`${scheme}://${name}`)) return undefined;
  const authority = url.port ? `${name}:${url.port}` : name;
  const port = url.port ? Number(url.port) : DEFAULT_PORTS[scheme];
  return { scheme, host: isIpv6 ? name.slice(1, -1) : name, port, authority, text: `${scheme}://${authority}` };
}
