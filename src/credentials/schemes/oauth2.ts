import type { AuthorizationServer } from "oauth4webapi";
import type { DefinitionOf } from "../../rules/credential-definition.ts";
import type { OwnCall, Scheme, SchemeContext } from "../scheme.ts";
import { assertionGrant } from "./oauth2/assertion.ts";
import { type Client, clientOf, purposeOf, requestToken } from "./oauth2/client.ts";
import { findServer, type Location } from "./oauth2/discovery.ts";
import { refreshGrant } from "./oauth2/refresh.ts";
import { transportOver } from "./oauth2/transport.ts";
import { type Fields, type Token, tokenOf } from "./token.ts";
import { tokenCache } from "./token-cache.ts";
import { sharedToken } from "./token-sharing.ts";

/** For a token whose lifetime is not given. If it ends sooner, a 401 says so. */
const USUAL_SECONDS = 3600;

interface Grant {
  readonly location: Location;
  request(client: Client): Promise<Fields>;
}

export function oauth2Scheme(definition: DefinitionOf<"oauth2">, context: SchemeContext): Scheme {
  const grant = grantOf(definition, context);
  const source = definition.grant === "client_credentials" ? definition.secret : definition.clientSecret;
  const clientSecret = source && context.secret(source);
  /** Kept for as long as it gives tokens. */
  let known: AuthorizationServer | undefined;

  async function fetchToken(call: OwnCall): Promise<Token> {
    const transport = transportOver(call, definition.addresses);
    const server = known ?? (await findServer(grant.location, transport));
    known = undefined;
    const fields = await grant.request(clientOf(definition, clientSecret, server, transport));
    known = server;
    return tokenOf(fields.access_token, fields.expires_in, USUAL_SECONDS);
  }

  const tokens = tokenCache(sharedToken(context, fetchToken));
  return { headers: ["authorization"], inject: tokens.authorize, challenged: tokens.rejected };
}

function grantOf(definition: DefinitionOf<"oauth2">, context: SchemeContext): Grant {
  const purpose = purposeOf(definition);
  switch (definition.grant) {
    case "client_credentials":
      return { location: definition, request: (client) => requestToken(client, "client_credentials", purpose) };
    case "refresh_token": {
      // The scope is the login's. To ask again for one that the person declined would fail.
      const { scope: _, ...rest } = purpose;
      return { location: definition, request: refreshGrant(context.secret(definition.secret), rest, context) };
    }
    case "jwt_bearer": {
      const { tokenUrl, request } = assertionGrant(definition, context);
      const located = definition.tokenUrl ?? definition.issuer ?? definition.resource;
      return { location: located ? definition : { tokenUrl }, request };
    }
  }
}
