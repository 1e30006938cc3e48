import type { Origin } from "../rules/target.ts";
import type { SecretSource } from "../rules/types.ts";
import type { Secret } from "../secrets/secret.ts";

/** A request whose caller's credentials are gone, on its way to get the record's own. */
export interface Outgoing {
  readonly method: string;
  readonly origin: Origin;
  path: string;
  readonly headers: string[];
}

/** One way to present a credential. An instance serves one generation of one record. */
export interface Scheme {
  /** The headers that it writes, in lower case. The caller's copies are stripped first. */
  readonly headers: readonly string[];
  /** The query parameter that it writes, likewise. */
  readonly parameter?: string;
  inject(request: Outgoing): void | Promise<void>;
}

/** What a generation gives its scheme. */
export interface SchemeContext {
  secret(source: SecretSource): Secret;
  /** Has a value that the scheme made from its secret masked and redacted like the secret itself. */
  derived(value: string): Secret;
}

/** A secret's UTF-8 bytes as a header value. */
export function headerValue(secret: Secret): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they would end the header
  if (/[\x00-\x1f\x7f]/.test(secret.reveal())) throw new Error("its secret has a line break or a control character");
  return Buffer.from(secret.reveal().trim()).toString("latin1");
}
