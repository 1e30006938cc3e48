import type { CredentialDefinition } from "../../rules/types.ts";
import type { Scheme, SchemeContext } from "../scheme.ts";
import { withAccountHeaders } from "./account-headers.ts";
import { basicScheme } from "./basic.ts";
import { headerScheme } from "./header.ts";
import { queryScheme } from "./query.ts";

export type { OwnCall, SchemeContext } from "../scheme.ts";

export async function createScheme(definition: CredentialDefinition, context: SchemeContext): Promise<Scheme> {
  return withAccountHeaders(await schemeOfType(definition, context), definition.headers, context);
}

async function schemeOfType(definition: CredentialDefinition, context: SchemeContext): Promise<Scheme> {
  switch (definition.type) {
    case "bearer":
      return headerScheme("Authorization", "Bearer ", context.secret(definition.secret));
    case "basic":
      return basicScheme(definition.username, context.secret(definition.secret), context);
    case "header":
      return headerScheme(definition.name, definition.prefix, context.secret(definition.secret));
    case "query":
      return queryScheme(definition.name, context.secret(definition.secret));
    // Each of these is loaded only if a record needs it.
    case "digest":
      return (await import("./digest.ts")).digestScheme(definition, context);
    case "oauth2":
      return (await import("./oauth2.ts")).oauth2Scheme(definition, context);
    case "aws":
      return (await import("./aws.ts")).awsScheme(definition, context);
    case "github-app":
      return (await import("./github-app.ts")).githubAppScheme(definition, context);
    case "registry":
      return (await import("./registry.ts")).registryScheme(definition, context);
    case "none":
      return { headers: [], inject(): void {} };
  }
}
