import type { CredentialDefinition } from "../../rules/types.ts";
import { headerValue, type Scheme, type SchemeContext } from "../scheme.ts";

/** Adds a record's `headers` to its scheme. They go first, so that a scheme that signs headers signs them too. */
export function withAccountHeaders(
  scheme: Scheme,
  headers: CredentialDefinition["headers"],
  context: SchemeContext,
): Scheme {
  const entries = Object.entries(headers);
  if (entries.length === 0) return scheme;
  const added = entries.flatMap(([name, value]) => {
    if (value === null) return [];
    return [name, typeof value === "string" ? value : headerValue(context.secret(value))];
  });
  return {
    headers: [...scheme.headers, ...Object.keys(headers)],
    parameters: scheme.parameters,
    inject(request): void | Promise<void> {
      request.headers.push(...added);
      return scheme.inject(request);
    },
    challenged: scheme.challenged?.bind(scheme),
  };
}
