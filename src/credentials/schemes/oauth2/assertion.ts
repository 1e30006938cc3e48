import { randomUUID } from "node:crypto";
import type { DefinitionOf } from "../../../rules/credential-definition.ts";
import type { SchemeContext } from "../index.ts";
import { jwtExpiry, jwtSigner } from "../jwt.ts";
import { type Fields, fieldsIn } from "../token.ts";
import { type Client, purposeOf, requestToken } from "./client.ts";

const GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer";

export interface AssertionGrant {
  /** The endpoint that the key file names, if it is one. */
  readonly tokenUrl: string | undefined;
  request(client: Client): Promise<Fields>;
}

/** RFC 7523. The secret is a private key in PEM, or a Google service account's key file. */
export function assertionGrant(definition: DefinitionOf<"oauth2">, context: SchemeContext): AssertionGrant {
  const text = context.key(definition.secret).reveal();
  const file = fieldsIn(text);
  const [pem, keyId, account, tokenUrl] = ["private_key", "private_key_id", "client_email", "token_uri"].map((key) =>
    typeof file[key] === "string" ? file[key] : undefined,
  );
  const sign = jwtSigner(pem ?? text, keyId);
  const iss = account ?? definition.clientId;
  if (!iss) throw new Error("it needs clientId, as its secret is not a service account's key file");
  const purpose = purposeOf(definition);
  // Google reads the scope from the assertion, and takes a subject for a user to act as.
  const claims = account ? { scope: purpose.scope, sub: definition.subject } : { sub: definition.subject ?? iss };

  return {
    tokenUrl,
    async request(client): Promise<Fields> {
      const jwt = await sign({ ...claims, iss, aud: client.server.token_endpoint, jti: randomUUID() });
      const assertion = context.derived(jwt, jwtExpiry()).reveal();
      return requestToken(client, GRANT, { ...(!account && purpose), assertion });
    },
  };
}
