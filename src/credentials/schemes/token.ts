import type { OwnResponse } from "../scheme.ts";

/** Only these are repeated. Anything else in an answer could be an echo of the secret. */
const ERROR_CODES = new Set([
  "access_denied",
  "authorization_pending",
  "consent_required",
  "expired_token",
  "interaction_required",
  "invalid_client",
  "invalid_grant",
  "invalid_request",
  "invalid_scope",
  "invalid_target",
  "login_required",
  "server_error",
  "slow_down",
  "temporarily_unavailable",
  "unauthorized_client",
  "unsupported_grant_type",
  "unsupported_response_type",
]);

export type Fields = Readonly<Record<string, unknown>>;

/** A token endpoint's no. */
export class TokenRefused extends Error {
  readonly code: string | undefined;

  constructor(status: number, error: unknown) {
    const code = knownError(error);
    super(`the token endpoint answered ${status}${code ? ` (${code})` : ""}`);
    this.code = code;
  }
}

export function knownError(error: unknown): string | undefined {
  return typeof error === "string" && ERROR_CODES.has(error) ? error : undefined;
}

/** The fields of a JSON object, or none. The parser's own error would quote the text. */
export function fieldsIn(text: string): Fields {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

/** What a token endpoint granted. Some refuse with a 200. */
export function grantedIn({ status, body }: Pick<OwnResponse, "status" | "body">): Fields {
  const fields = fieldsIn(body.toString());
  if (status >= 300 || fields.error) throw new TokenRefused(status, fields.error);
  return fields;
}

export interface Token {
  readonly value: string;
  /** Both in milliseconds since the epoch. */
  readonly renews: number;
  readonly expires: number;
}

const MOST_LEAD_MS = 5 * 60 * 1000;
const LONGEST_TOKEN = 32 * 1024;

/** `seconds` is its lifetime as the endpoint gave it, if it did. It is renewed when a quarter is left. */
export function tokenOf(value: unknown, seconds: unknown, defaultSeconds: number): Token {
  if (typeof value !== "string" || value.length > LONGEST_TOKEN || !/^[ -~]+$/.test(value)) {
    throw new Error("the token endpoint's answer has no token that a header can carry");
  }
  const given = Number(seconds);
  const lifetime = 1000 * (given > 0 && given < 2 ** 32 ? given : defaultSeconds);
  const expires = Math.floor(Date.now() + lifetime);
  return { value, renews: expires - Math.min(lifetime / 4, MOST_LEAD_MS), expires };
}
