import type { CredentialDefinition, SecretSource } from "../../rules/types.ts";
import type { Scheme, SchemeContext } from "../scheme.ts";
import { basicScheme } from "./basic.ts";
import { headerScheme } from "./header.ts";
import { queryScheme } from "./query.ts";

/** Every secret that a record needs. */
export function sourcesOf(definition: CredentialDefinition): SecretSource[] {
  return "secret" in definition ? [definition.secret] : [];
}

export function createScheme(definition: CredentialDefinition, context: SchemeContext): Scheme {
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
