import type { Secret } from "../../secrets/secret.ts";
import type { Scheme, SchemeContext } from "../scheme.ts";
import { headerScheme } from "./header.ts";

/** RFC 7617, in UTF-8. */
export function basicScheme(username: string, password: Secret, context: SchemeContext): Scheme {
  const login = context.derived(Buffer.from(`${username}:${password.reveal()}`).toString("base64"));
  return headerScheme("Authorization", "Basic ", login);
}
