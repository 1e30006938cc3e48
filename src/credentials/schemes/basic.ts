import type { Secret } from "../../secrets/secret.ts";
import type { Scheme, SchemeContext } from "../scheme.ts";
import { headerScheme } from "./header.ts";

export function basicScheme(username: string, password: Secret, context: SchemeContext): Scheme {
  return headerScheme("Authorization", "Basic ", context.derived(basicLogin(username, password.reveal())));
}

/** RFC 7617, in UTF-8. */
export function basicLogin(username: string, password: string): string {
  return Buffer.from(`${username}:${password}`).toString("base64");
}
