import { parseOrigin, parseTarget } from "../rules/target.ts";
import type { Intent } from "./entries.ts";
import { codeOf, decisionsOf, type Recorded } from "./exchange.ts";

/** An exchange must meet all that are given. */
export interface Filter {
  readonly id?: string | undefined;
  readonly agent?: string | undefined;
  readonly session?: string | undefined;
  /** `credential` and `host` match on any hop. */
  readonly credential?: string | undefined;
  readonly host?: HostPattern | undefined;
  readonly verdict?: "allow" | "deny" | undefined;
  readonly code?: string | undefined;
  /** Milliseconds since the epoch: from `since`, and before `until`. */
  readonly since?: number | undefined;
  readonly until?: number | undefined;
}

export interface HostPattern {
  readonly host: string;
  readonly subdomains: boolean;
  readonly port: number | undefined;
}

/** Reads `host`, `host:port`, `*.host` or a URL, in any spelling that the rules accept. */
export function parseHostPattern(text: string): HostPattern | undefined {
  const [, scheme, wildcard, written = ""] = /^(?:(https?):\/\/)?(\*\.)?([^/?#]*)/i.exec(text.trim()) ?? [];
  const authority = /^[^[]*:.*:/.test(written) ? `[${written}]` : written;
  const origin = parseOrigin(scheme?.toLowerCase() === "http" ? "http" : "https", authority);
  const hasPort = scheme !== undefined || /:\d+$/.test(authority);
  return origin && { host: origin.host, subdomains: wildcard !== undefined, port: hasPort ? origin.port : undefined };
}

/** The part of a filter that can be judged before the exchange has ended. */
export function admitsIntent(filter: Filter, intent: Intent): boolean {
  return (
    (filter.id === undefined || filter.id === intent.id || filter.id === intent.parent) &&
    (filter.agent === undefined || filter.agent === intent.agent) &&
    (filter.session === undefined || filter.session === intent.session) &&
    (filter.verdict === undefined || filter.verdict === intent.verdict) &&
    (filter.since === undefined || intent.time >= filter.since) &&
    (filter.until === undefined || intent.time < filter.until)
  );
}

/** The rest of it. */
export function admitsEnded({ code, credential, host }: Filter, exchange: Recorded): boolean {
  return (
    (code === undefined || code === codeOf(exchange)) &&
    (credential === undefined || decisionsOf(exchange).some((decision) => decision.credential === credential)) &&
    (host === undefined || decisionsOf(exchange).some(({ url }) => coversUrl(host, url ?? "")))
  );
}

function coversUrl({ host, subdomains, port }: HostPattern, url: string): boolean {
  const origin = parseTarget(url)?.origin;
  if (!origin || (port !== undefined && port !== origin.port)) return false;
  return subdomains ? origin.host.endsWith(`.${host}`) : origin.host === host;
}
