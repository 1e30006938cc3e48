/** Every way in which Postern says no: the HTTP status and the title of each code. */
export const REFUSALS = {
  bad_request: [400, "The request is malformed or ambiguous"],
  no_rule: [403, "No rule allows this request"],
  denied: [403, "The rules deny this request"],
  address_denied: [403, "The host's address is not allowed"],
  redirect_denied: [403, "The origin redirected to a place that is not allowed"],
  body_denied: [403, "The rules deny what this request's body asks for"],
  body_uninspectable: [403, "The request's body cannot be inspected"],
  label_denied: [403, "This rule is closed to the session"],
  approval_denied: [403, "The request was not approved"],
  session_not_found: [404, "There is no such MCP session"],
  proxy_auth_required: [407, "The proxy needs an agent's token"],
  authority_mismatch: [421, "The request names more than one host"],
  rate_limited: [429, "The agent is over this rule's rate limit"],
  headers_too_large: [431, "The request's head is too large"],
  dns_failed: [502, "The host name did not resolve"],
  upstream_unreachable: [502, "The origin cannot be reached"],
  upstream_tls: [502, "The TLS handshake with the origin failed"],
  upstream_proxy: [502, "The upstream proxy failed"],
  upstream_failed: [502, "The origin's answer cannot be relayed"],
  credential_unavailable: [502, "The credential for this rule is unavailable"],
  audit_unavailable: [503, "The audit log cannot be written"],
  state_unavailable: [503, "The proxy's shared state is unavailable"],
  overloaded: [503, "The proxy is at a limit"],
  upstream_timeout: [504, "The origin took too long"],
} as const satisfies Record<string, readonly [number, string]>;

export type RefusalCode = keyof typeof REFUSALS;

export interface Refusal {
  readonly code: RefusalCode;
  /** Shown to the agent, so it names no address, no secret and no other rule. */
  readonly detail: string;
  /** For the operator alone: the log and `explain`. May name addresses and rules, never a secret. */
  readonly reason?: string | undefined;
  /** The id of the rule or `deny` entry that refused, if one did. */
  readonly rule?: string | undefined;
}

/** A refusal, thrown by a step that comes after the decision. */
export class Refused extends Error implements Refusal {
  readonly code: RefusalCode;
  readonly detail: string;
  readonly reason: string | undefined;

  constructor(code: RefusalCode, detail: string, reason?: string) {
    super(reason ?? detail);
    this.code = code;
    this.detail = detail;
    this.reason = reason;
  }

  static from({ code, detail, reason }: Refusal): Refused {
    return new Refused(code, detail, reason);
  }
}
