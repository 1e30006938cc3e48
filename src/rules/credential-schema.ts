import {
  common,
  endpointUrl,
  exactOrigin,
  headerName,
  headerText,
  identifier,
  ownAddresses,
  secretSource,
  username,
} from "./credential-fields.ts";
import { oneOrMore } from "./fields.ts";
import * as z from "./zod.ts";

const scopePart = z.string().regex(/^[a-z0-9-]{1,64}$/, "is not a name that AWS uses. Write it like us-east-1 or s3.");

const aws = z.strictObject({
  type: z.literal("aws"),
  accessKeyId: z.union([z.string().regex(/^[\w.@+=-]+$/, "is not an access key's id."), secretSource]),
  secret: secretSource,
  sessionToken: secretSource.optional(),
  region: scopePart.optional().describe("Default: the one that the agent signed for."),
  service: scopePart.optional().describe("Default: the one that the agent signed for."),
  ...common,
});

const registry = z.strictObject({
  type: z.literal("registry"),
  username,
  secret: secretSource,
  tokenOrigins: oneOrMore(exactOrigin).default([]).describe("Where the password may go, beside the registry itself."),
  addresses: ownAddresses,
  ...common,
});

const githubId = identifier.refine((id) => /^\w[\w.]*$/.test(id), "is not an id. Copy it from the app's settings.");

const githubApp = z.strictObject({
  type: z.literal("github-app"),
  appId: githubId.describe("The app's id or client id."),
  installationId: githubId,
  secret: secretSource,
  repositories: oneOrMore(z.string().regex(/^(?:[\w.-]+\/)?[\w.-]+$/, "is not a repository. Write it like acme/site."))
    .optional()
    .describe("Default: all that the installation has."),
  permissions: z
    .record(z.string(), z.enum(["read", "write", "admin"]))
    // GitHub would take it for all of them.
    .refine((given) => Object.keys(given).length > 0, "is empty. Write it like { contents: read }, or remove the key.")
    .optional()
    .describe("Default: all that the installation has."),
  apiUrl: endpointUrl.default("https://api.github.com").describe("For GitHub Enterprise Server: https://HOST/api/v3."),
  addresses: ownAddresses,
  ...common,
});

const oauth2 = z
  .strictObject({
    type: z.literal("oauth2"),
    grant: z.enum(["client_credentials", "refresh_token", "jwt_bearer"]).default("client_credentials"),
    tokenUrl: endpointUrl.optional(),
    issuer: endpointUrl.optional().describe("The authorization server, whose metadata gives the endpoints."),
    resource: endpointUrl.optional().describe("The API that tokens are for. Alone, its metadata gives the issuer."),
    authorizationUrl: endpointUrl.optional().describe("With tokenUrl: where `postern login` sends the browser."),
    deviceUrl: endpointUrl.optional().describe("With tokenUrl: where `postern login --device` starts."),
    clientId: identifier.optional(),
    secret: secretSource,
    clientSecret: secretSource
      .optional()
      .describe("Where `secret` is a refresh token or a key, and the client has one."),
    clientAuth: z.enum(["basic", "post"]).optional().describe("How the client's secret is sent. Default: basic."),
    scopes: oneOrMore(z.string().regex(/^[ !#-[\]-~]+$/, "is not a scope.")).default([]),
    audience: identifier.optional().describe("For providers that name the API by an audience parameter."),
    subject: identifier.optional().describe("For jwt_bearer: the user to act as."),
    addresses: ownAddresses,
    ...common,
  })
  .superRefine((record, context) => {
    const fault = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    const { grant, tokenUrl, issuer, resource } = record;
    // A service account's key file names its own client and endpoint.
    if (grant !== "jwt_bearer") {
      if (!record.clientId) fault("clientId", "is missing. Add it.");
      if (!tokenUrl && !issuer && !resource) fault("tokenUrl", 'is missing. Add it, "issuer" or "resource".');
      if (record.subject) fault("subject", "applies only to grant: jwt_bearer. Remove it.");
    }
    if (grant === "client_credentials" && record.clientSecret) {
      fault("clientSecret", 'is not used by client_credentials. Put the client\'s secret under "secret".');
    }
    for (const key of ["authorizationUrl", "deviceUrl"] as const) {
      if (record[key] && !tokenUrl) fault(key, 'goes with "tokenUrl". Remove it: the metadata names this endpoint.');
    }
  });

export const credential = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("bearer"), secret: secretSource, ...common }),
  z.strictObject({
    type: z.literal("basic"),
    username,
    secret: secretSource,
    ...common,
  }),
  z.strictObject({
    type: z.literal("header"),
    name: headerName,
    prefix: headerText.default("").describe('Goes before the secret, like "Token ".'),
    secret: secretSource,
    ...common,
  }),
  z.strictObject({
    type: z.literal("query"),
    name: z.string().regex(/^[\w.~$[\]-]+$/, "is not a parameter name. Write it like api_key."),
    secret: secretSource,
    ...common,
  }),
  z.strictObject({ type: z.literal("digest"), username, secret: secretSource, ...common }),
  oauth2,
  aws,
  githubApp,
  registry,
  z.strictObject({ type: z.literal("none"), ...common }),
]);
