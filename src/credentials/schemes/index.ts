import type { CredentialDefinition } from "../../rules/types.ts";
import type { Scheme, SchemeContext } from "../scheme.ts";
import { withAccountHeaders } from "./account-headers.ts";
import { basicScheme } from "./basic.ts";
import { headerScheme } from "./header.ts";
import { queryScheme } from "./query.ts";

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
    case "none":
      return { headers: [], inject(): void {} };
  }
}
