import * as oauth from "oauth4webapi";
import type { DefinitionOf } from "../../../rules/credential-definition.ts";
import type { Secret } from "../../../secrets/secret.ts";
import { basicLogin } from "../basic.ts";
import { type Fields, grantedIn } from "../token.ts";
import type { Transport } from "./transport.ts";

/** Postern as the client of one authorization server. */
export interface Client {
  readonly server: oauth.AuthorizationServer;
  readonly identity: oauth.Client;
  readonly authentication: oauth.ClientAuth;
  readonly transport: Transport;
}

export function clientOf(
  { clientId, clientAuth }: Pick<DefinitionOf<"oauth2">, "clientId" | "clientAuth">,
  secret: Secret | undefined,
  server: oauth.AuthorizationServer,
  transport: Transport,
): Client {
  const offered = [server.token_endpoint_auth_methods_supported].flat();
  const onlyPost = offered.includes("client_secret_post") && !offered.includes("client_secret_basic");
  const method = clientAuth ?? (onlyPost ? "post" : "basic");
  const authentication: oauth.ClientAuth = (_server, _client, body, headers) => {
    if (!clientId) return;
    if (secret && method === "basic") return headers.set("authorization", `Basic ${clientLogin(clientId, secret)}`);
    body.set("client_id", clientId);
    if (secret) body.set("client_secret", secret.reveal());
  };
  // The library wants an id even where an assertion alone names the client. This one is never sent.
  return { server, identity: { client_id: clientId ?? "none" }, authentication, transport };
}

/** RFC 6749, 2.3.1. The library's own also escapes `-`, `_` and `.`, which servers that do not decode then refuse. */
function clientLogin(clientId: string, secret: Secret): string {
  return basicLogin(encodeURIComponent(clientId), encodeURIComponent(secret.reveal()));
}

/** The parameters that say what a token is for. */
export function purposeOf({ scopes, resource, audience }: DefinitionOf<"oauth2">): Record<string, string> {
  return {
    ...(scopes.length > 0 && { scope: scopes.join(" ") }),
    ...(resource && { resource }),
    ...(audience && { audience }),
  };
}

/**
 * The answer is read here and not by the library, which refuses it whole over an ID token that Postern has no use
 * for. A rotated refresh token in it would be lost.
 */
export async function requestToken(client: Client, grant: string, parameters: Record<string, string>): Promise<Fields> {
  const { server, identity, authentication, transport } = client;
  const response = await oauth.genericTokenEndpointRequest(
    server,
    identity,
    authentication,
    grant,
    parameters,
    transport,
  );
  return grantedIn({ status: response.status, body: Buffer.from(await response.arrayBuffer()) });
}
