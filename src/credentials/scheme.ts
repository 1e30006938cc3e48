import type { Body, Headers } from "../http/message.ts";
import { Refused } from "../rules/refusal.ts";
import type { Origin } from "../rules/target.ts";
import type { AddressRange, SecretSource } from "../rules/types.ts";
import type { Secret } from "../secrets/secret.ts";
import type { SharedState } from "../state/shared.ts";

/** A request whose caller's credentials are gone, on its way to get the record's own. */
export interface Outgoing {
  readonly method: string;
  readonly origin: Origin;
  path: string;
  readonly headers: string[];
  /** A scheme that signs the body as it streams puts its own here. */
  body: Body | undefined;
  length: number | undefined;
  /**
   * The headers before stripping, for a scheme that must know how the caller signed. None of them may be sent.
   * A retry has the same array.
   */
  readonly callerHeaders: Headers;
  /** The whole body, or nothing past `limits.keptBody` or, if `large`, the agent's memory. Call it before reading `body`. */
  wholeBody(large?: boolean): Promise<Buffer | undefined>;
  readonly call: OwnCall;
}

/** One way to present a credential. An instance serves one generation of one record. */
export interface Scheme {
  /** The headers that it writes, in lower case. The caller's copies are stripped first. */
  readonly headers: readonly string[];
  /** The query parameters that it writes, likewise. */
  readonly parameters?: readonly string[];
  /** An error other than `Refused` becomes `credential_unavailable`, and its message goes to the audit log. */
  inject(request: Outgoing): void | Promise<void>;
  /** Told of a 401 to the request that it injected. True asks for that request once more, if its body is at hand. */
  challenged?(request: Outgoing, responseHeaders: Headers): boolean | Promise<boolean>;
}

/** What a generation gives its scheme. */
export interface SchemeContext {
  readonly name: string;
  /** The generation's: the same in every process. */
  readonly id: string;
  readonly state: SharedState;
  /** A secret that is sent somewhere, and so is masked and redacted from now on. */
  secret(source: SecretSource): Secret;
  /** A signing key, which never leaves. It is not masked: its PEM or JSON frame stands in harmless text too. */
  key(source: SecretSource): Secret;
  /** Has a value that came from the secret masked and redacted like it, until well after `expires` (epoch ms). */
  derived(value: string, expires?: number): Secret;
}

/** A request of Postern's own, such as for a token. It is checked, pinned and logged, and no redirect is followed. */
export type OwnCall = (request: OwnRequest) => Promise<OwnResponse>;

export interface OwnRequest {
  readonly method: string;
  /** `https`, or `http` to a loopback address that `addresses` admits. */
  readonly url: string;
  readonly headers: Headers;
  readonly body?: Buffer | undefined;
  /** Admitted beyond the public addresses. */
  readonly addresses: readonly AddressRange[];
}

export interface OwnResponse {
  readonly status: number;
  readonly headers: Headers;
  readonly body: Buffer;
}

/** A secret's UTF-8 bytes as a header value. */
export function headerValue(secret: Secret): string {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they would end the header
  if (/[\x00-\x1f\x7f]/.test(secret.reveal())) throw new Error("its secret has a line break or a control character");
  return Buffer.from(secret.reveal().trim()).toString("latin1");
}

/** For a signature that covers the body and is sent ahead of it. */
export async function wholeBodyToSign(request: Outgoing): Promise<Buffer> {
  const body = await request.wholeBody(true);
  if (body) return body;
  throw new Refused(
    "body_uninspectable",
    "Postern must hold this body whole to sign it, and it is too large. Send less, or have an operator raise limits.agentMemory.",
  );
}
