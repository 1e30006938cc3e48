import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import * as oauth from "oauth4webapi";
import { type Client, requestToken } from "../../credentials/schemes/oauth2/client.ts";
import { type Fields, knownError } from "../../credentials/schemes/token.ts";
import { UsageError } from "../errors.ts";
import { pageUrl, targetIn } from "./flow.ts";

const PATIENCE_MS = 10 * 60 * 1000;
const LOOPBACK: Record<string, string> = { "127.0.0.1": "127.0.0.1", localhost: "127.0.0.1", "[::1]": "::1" };

export function loopbackUrl(text: string): URL {
  const url = URL.parse(text);
  if (url?.protocol === "http:" && Object.hasOwn(LOOPBACK, url.hostname)) return url;
  throw new UsageError("--redirect must be a loopback URL, such as http://127.0.0.1:8400/callback");
}

/** The authorization code flow with PKCE (RFC 7636), answered on a loopback port (RFC 8252). */
export async function browserFlow(
  client: Client,
  parameters: Record<string, string>,
  redirect: URL,
  hasIssuer: boolean,
): Promise<Fields> {
  const { server, identity } = client;
  if (!server.authorization_endpoint) {
    throw new UsageError('no authorization endpoint is known. Give the record "authorizationUrl", or try --device');
  }
  const page = pageUrl(server.authorization_endpoint);
  const [state, verifier] = [oauth.generateRandomState(), oauth.generateRandomCodeVerifier()];
  const listener = createServer();
  try {
    await once(listener.listen(Number(redirect.port), LOOPBACK[redirect.hostname]), "listening");
    const back = Object.assign(new URL(redirect), { port: (listener.address() as AddressInfo).port }).href;
    const query = {
      // OpenID Connect Core, 11: without it, offline_access is ignored.
      ...(parameters.scope?.split(" ").includes("offline_access") && { prompt: "consent" }),
      ...parameters,
      response_type: "code",
      client_id: identity.client_id,
      redirect_uri: back,
      state,
      code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
      code_challenge_method: "S256",
    };
    for (const [name, value] of Object.entries(query)) page.searchParams.set(name, value);
    console.log(`Open this in a browser on this machine:\n\n  ${page.href}\n`);

    const answer = await redirectTo(listener, redirect, state);
    if (answer.has("error"))
      throw new Error(`the provider refused (${knownError(answer.get("error")) ?? "no known reason"})`);
    // RFC 9207's check needs an issuer to compare with, which tokenUrl alone does not give.
    if (!hasIssuer) answer.delete("iss");
    const code = oauth.validateAuthResponse(server, identity, answer, state).get("code") ?? "";
    const proof = { code, redirect_uri: back, code_verifier: verifier };
    return await requestToken(client, "authorization_code", { ...targetIn(parameters), ...proof });
  } finally {
    listener.close().closeAllConnections();
  }
}

/** Any page in the browser can call this port, so a request without the state changes nothing. */
function redirectTo(listener: Server, redirect: URL, state: string): Promise<URLSearchParams> {
  return new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error("the browser did not come back in 10 minutes")), PATIENCE_MS).unref();
    listener.on("request", (request, response) => {
      const url = URL.parse(request.url ?? "", redirect.href);
      response.setHeader("Content-Type", "text/plain; charset=utf-8").setHeader("Cache-Control", "no-store");
      if (url?.pathname === redirect.pathname && url.searchParams.get("state") === state) {
        response.end("Postern has the provider's answer. Go back to the terminal.\n", () => resolve(url.searchParams));
      } else response.writeHead(404).end("This is not the answer that Postern is waiting for.\n");
    });
  });
}
