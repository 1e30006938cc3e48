import { LRUCache } from "lru-cache";
import { type Headers, header, withoutQuery } from "../../http/message.ts";
import type { DefinitionOf } from "../../rules/credential-definition.ts";
import { type Origin, parseTarget, urlOf } from "../../rules/target.ts";
import type { Outgoing, Scheme, SchemeContext } from "../scheme.ts";
import { basicLogin } from "./basic.ts";
import { challengesIn } from "./challenges.ts";
import { grantedIn, tokenOf } from "./token.ts";
import { type TokenCache, tokenCache } from "./token-cache.ts";
import { presented } from "./token-sharing.ts";

const REPOSITORY_PATH =
  /^\/v2\/([\w./-]{1,255})\/(?:(blobs\/uploads)\/[^/]*|(?:manifests|blobs|tags|referrers)\/[^/]+)$/;
/** What the token protocol assumes of an answer without `expires_in`. */
const USUAL_SECONDS = 60;
const MOST_TOKENS = 512;

/** How a registry wants to be logged in to: with the password itself, or with tokens from this URL. */
type Login = "basic" | { readonly tokenUrl: string };

/** The container registries' token exchange. The client sees a registry that asks for no login. */
export function registryScheme(definition: DefinitionOf<"registry">, context: SchemeContext): Scheme {
  const { username, tokenOrigins, addresses } = definition;
  const password = context.secret(definition.secret);
  const basic = `Basic ${context.derived(basicLogin(username, password.reveal())).reveal()}`;
  const logins = new LRUCache<string, Login>({ max: 256 });
  /** By origin and the scope that a request needs. */
  const grants = new LRUCache<string, { readonly url: string; readonly tokens: TokenCache }>({ max: MOST_TOKENS });
  let fetched = 0;

  /** Remembers how a 401 says to log in, and gives that with the scope that it names. */
  function learn(origin: Origin, headers: Headers): { login: Login; scope?: string } | undefined {
    const challenges = challengesIn(headers);
    const bearer = challenges.find(({ scheme }) => scheme === "bearer")?.parameters;
    if (!bearer && !challenges.some(({ scheme }) => scheme === "basic")) return undefined;
    const login = bearer ? { tokenUrl: tokenUrlOf(origin, bearer) } : "basic";
    logins.set(origin.text, login);
    return { login, scope: bearer?.get("scope") };
  }

  function tokenUrlOf(registry: Origin, challenge: ReadonlyMap<string, string>): string {
    const realm = parseTarget(challenge.get("realm") ?? "");
    if (!realm) throw new Error("the registry's challenge has no URL as its realm");
    if (![registry, ...tokenOrigins].some(({ text }) => text === realm.origin.text)) {
      throw new Error(`the registry wants the password sent to ${realm.origin.text}, which is not in tokenOrigins`);
    }
    return withParameters(urlOf(realm), "service", [challenge.get("service") ?? ""]);
  }

  function grant(key: string, url: string): TokenCache {
    const tokens = tokenCache(async (call) => {
      const headers = ["Authorization", basic, "User-Agent", "postern"];
      const fields = grantedIn(await call({ method: "GET", url, headers, addresses }));
      // Only so many derived values stay masked, so no token may stay in use behind more than that.
      if (++fetched % MOST_TOKENS === 0) grants.clear();
      return presented(tokenOf(fields.token || fields.access_token, fields.expires_in, USUAL_SECONDS), context);
    });
    grants.set(key, { url, tokens });
    return tokens;
  }

  function authorize(request: Outgoing, scope: string, login: Login | undefined): void | Promise<void> {
    if (login === "basic") request.headers.push("Authorization", basic);
    else if (login) {
      const key = `${request.origin.text} ${scope}`;
      const tokens = grants.get(key)?.tokens ?? grant(key, withParameters(login.tokenUrl, "scope", [scope]));
      return tokens.authorize(request);
    }
  }

  /** A body that cannot be sent twice cannot be spent on learning the challenge. */
  async function askFirst(request: Outgoing): Promise<Login | undefined> {
    if (await request.wholeBody()) return undefined;
    const { origin, call } = request;
    const { status, headers } = await call({ method: "GET", url: `${origin.text}/v2/`, headers: [], addresses });
    return status === 401 ? learn(origin, headers)?.login : undefined;
  }

  return {
    headers: ["authorization"],
    // A mount would copy a blob from a repository that no rule was asked about. Without them, the client uploads it.
    parameters: ["mount", "from"],
    inject(request): void | Promise<void> {
      const scope = scopeOf(request);
      if (scope === undefined) return;
      const login = logins.get(request.origin.text);
      if (login || !request.body) return authorize(request, scope, login);
      return askFirst(request).then((learnt) => authorize(request, scope, learnt));
    },
    challenged(request, headers): boolean {
      const needed = scopeOf(request);
      const asked = needed === undefined ? undefined : learn(request.origin, headers);
      if (!asked) return false;
      const sent = header(request.headers, "authorization");
      if (asked.login === "basic") return sent !== basic;
      const key = `${request.origin.text} ${needed}`;
      const url = withParameters(
        asked.login.tokenUrl,
        "scope",
        (asked.scope ?? needed ?? "").split(" ").map(sortActions),
      );
      const known = grants.get(key);
      if (known?.url === url) return sent === undefined || known.tokens.rejected(request);
      grant(key, url);
      return true;
    },
  };
}

/**
 * The scope that a request to the registry's API needs. Other paths get no login: one of them may be the token
 * service, which would hand the agent a token of its own.
 */
function scopeOf({ method, path }: Outgoing): string | undefined {
  const bare = withoutQuery(path);
  if (bare === "/v2/" || bare === "/v2") return "";
  if (bare === "/v2/_catalog") return "registry:catalog:*";
  const [, repository, upload] = REPOSITORY_PATH.exec(bare) ?? [];
  if (!repository) return undefined;
  if (method === "DELETE") return `repository:${repository}:delete`;
  return `repository:${repository}:${!upload && (method === "GET" || method === "HEAD") ? "pull" : "pull,push"}`;
}

/** Registries list a scope's actions in any order, and the same scope must give the same URL. */
function sortActions(scope: string): string {
  const start = scope.lastIndexOf(":") + 1;
  return scope.slice(0, start) + scope.slice(start).split(",").sort().join(",");
}

function withParameters(url: string, name: string, values: readonly string[]): string {
  const pairs = values.filter(Boolean).map((value) => `${name}=${encodeURIComponent(value)}`);
  return pairs.length === 0 ? url : `${url}${url.includes("?") ? "&" : "?"}${pairs.join("&")}`;
}
