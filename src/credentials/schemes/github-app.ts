import type { DefinitionOf } from "../../rules/credential-definition.ts";
import type { OwnCall, Scheme, SchemeContext } from "../scheme.ts";
import { basicLogin } from "./basic.ts";
import { jwtExpiry, jwtSigner } from "./jwt.ts";
import { grantedIn, type Token, tokenOf } from "./token.ts";
import { tokenCache } from "./token-cache.ts";
import { sharedToken } from "./token-sharing.ts";

const GIT_PATH = /^\/[^/?]+\/[^/?]+\/(?:info\/refs|info\/lfs|git-upload-pack|git-receive-pack)(?:$|[/?])/;
const USUAL_SECONDS = 3600;

/** Installation tokens, which the API takes as Bearer and git only as Basic. */
export function githubAppScheme(definition: DefinitionOf<"github-app">, context: SchemeContext): Scheme {
  const { appId, installationId, apiUrl, permissions, addresses } = definition;
  const sign = jwtSigner(context.key(definition.secret).reveal());
  // An installation has one owner, and GitHub wants the names without it.
  const repositories = definition.repositories?.map((name) => name.slice(name.indexOf("/") + 1));

  async function fetchToken(call: OwnCall): Promise<Token> {
    const jwt = context.derived(await sign({ iss: appId }), jwtExpiry());
    const headers = {
      Authorization: `Bearer ${jwt.reveal()}`,
      Accept: "application/vnd.github+json",
      "Content-Type": "application/json",
      "User-Agent": "postern",
    };
    const answer = await call({
      method: "POST",
      url: `${apiUrl.replace(/\/$/, "")}/app/installations/${installationId}/access_tokens`,
      headers: Object.entries(headers).flat(),
      body: Buffer.from(JSON.stringify({ repositories, permissions })),
      addresses,
    });
    const { token, expires_at } = grantedIn(answer);
    return tokenOf(token, (Date.parse(String(expires_at)) - Date.now()) / 1000, USUAL_SECONDS);
  }

  const obtain = sharedToken(context, fetchToken);
  const tokens = tokenCache(async (call, stale) => {
    const token = await obtain(call, stale);
    const login = context.derived(basicLogin("x-access-token", token.value), token.expires);
    return { ...token, basic: `Basic ${login.reveal()}` };
  });
  return {
    headers: ["authorization"],
    inject: (request) => tokens.authorize(request, GIT_PATH.test(request.path) ? "basic" : "bearer"),
    challenged: tokens.rejected,
  };
}
