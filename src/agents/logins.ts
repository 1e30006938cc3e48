import { hash } from "node:crypto";
import ipaddr from "ipaddr.js";
import { LRUCache } from "lru-cache";
import type { Snapshot } from "../rules/types.ts";
import type { Secret } from "../secrets/secret.ts";
import type { ReadSecret } from "../secrets/sources.ts";
import { readToken } from "./token.ts";

/** Who is asking. The agent chooses none of it. */
export interface Caller {
  readonly agent: string;
  readonly session: string;
  /** Milliseconds since the epoch. Both are absent for a fixed token and for `from`. */
  readonly issued: number | undefined;
  readonly expires: number | undefined;
}

/** A caller, or why there is none. */
export type Login = Caller | string;

/** The ways to log in under one snapshot. */
export interface Logins {
  /** Expiry is left to `hasExpired`, so that one answer can serve a whole connection. */
  identify(proxyAuthorization: string | undefined, address: string): Login;
  readonly fixedTokens: readonly Secret[];
  readonly warnings: readonly string[];
}

export function hasExpired({ expires }: Caller): boolean {
  return expires !== undefined && expires <= Date.now();
}

export async function loadLogins(snapshot: Snapshot, tokenKey: Buffer, readSecret: ReadSecret): Promise<Logins> {
  // By hash, so that the time of a lookup says nothing about a token.
  const owners = new Map<string, string | undefined>();
  const fixedTokens: Secret[] = [];
  const warnings: string[] = [];
  for (const [agent, { token }] of snapshot.agents) {
    const secret =
      token && (await readSecret(token).catch((error) => void warnings.push(`agent "${agent}": ${error.message}`)));
    if (!secret) continue;
    const shared = owners.has(digest(secret.reveal()));
    if (shared) warnings.push(`agent "${agent}": another agent has the same token, so it logs in neither`);
    owners.set(digest(secret.reveal()), shared ? undefined : agent);
    fixedTokens.push(secret);
  }

  function byToken(token: string): Login {
    const claims = readToken(tokenKey, token);
    if (claims) return snapshot.agents.has(claims.agent) ? claims : "The token's agent is no longer in the rules.";
    const agent = owners.get(digest(token));
    return agent ? named(agent) : "The token is not valid for this proxy.";
  }

  // A client that opens a tunnel for each request presents the same token each time.
  const known = new LRUCache<string, Caller>({ max: 4096 });
  function byHeader(authorization: string): Login {
    const login = known.get(authorization) ?? byToken(tokenIn(authorization));
    if (typeof login !== "string" && login.issued !== undefined && authorization.length < 1024)
      known.set(authorization, login);
    return login;
  }

  function byAddress(address: string): Login {
    const source = ipaddr.process(address);
    for (const [agent, { from }] of snapshot.agents) {
      if (from.some(([network, bits]) => network.kind() === source.kind() && source.match(network, bits))) {
        return named(agent);
      }
    }
    return "No token was given.";
  }

  return {
    identify: (authorization, address) => (authorization === undefined ? byAddress(address) : byHeader(authorization)),
    fixedTokens,
    warnings,
  };
}

/** The user name is not read: a presented token alone decides. */
function tokenIn(authorization: string): string {
  const [, scheme, value = ""] = /^(basic|bearer) +(\S+)$/i.exec(authorization) ?? [];
  if (scheme?.toLowerCase() !== "basic") return value;
  const login = Buffer.from(value, "base64").toString();
  return login.slice(login.indexOf(":") + 1);
}

function named(agent: string): Caller {
  return { agent, session: agent, issued: undefined, expires: undefined };
}

function digest(token: string): string {
  return hash("sha256", token, "base64");
}
