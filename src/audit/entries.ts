import type { RefusalCode } from "../rules/refusal.ts";
import type { GraphqlFact, McpFact } from "../rules/types.ts";

// What the proxy tells the log. Text in here is already free of secrets.

/** One call of `decide()`: the facts that it used and what it said. */
export interface Decision {
  /** Both are absent when the request was too malformed to have them. */
  readonly method: string | undefined;
  readonly url: string | undefined;
  /** A fact that the decision used (host, path, override or pick) was masked, so it cannot be decided again. */
  readonly masked: true | undefined;
  readonly overrides: readonly string[] | undefined;
  readonly pick: string | undefined;
  readonly secretInLocation: true | undefined;
  readonly websocket?: true | undefined;
  /** Each of these three is there only if the decision asked for it. */
  readonly labels?: readonly string[] | undefined;
  readonly mcp?: McpFact | undefined;
  readonly graphql?: GraphqlFact | undefined;
  readonly verdict: "allow" | "deny";
  readonly code: RefusalCode | undefined;
  readonly rule: string | undefined;
  readonly credential: string | undefined;
}

/** Opens an exchange. For an allowed one it is written before anything goes upstream. */
export interface Intent extends Decision {
  readonly id: string;
  /** Milliseconds since the epoch. */
  readonly time: number;
  /** Absent when the caller did not log in. */
  readonly agent: string | undefined;
  readonly session: string | undefined;
  /** The caller's IP address. */
  readonly client: string | undefined;
  /** Refused before the rules were asked: a malformed request, a failed login, a limit. */
  readonly undecided: true | undefined;
  /** For Postern's own calls, the exchange that caused them. The rules do not decide these. */
  readonly parent: string | undefined;
  /** It was held for an operator. If it was approved, the decision here is the one made after that. */
  readonly approval?:
    | { readonly id: string; readonly verdict: "approved" | "denied" | "unanswered"; readonly by: string | undefined }
    | undefined;
}

/** A further request of an exchange, written before it is sent. A retry repeats the decision before it. */
export interface HopIntent extends Decision {
  readonly id: string;
  readonly cause: "redirect" | "retry";
}

/** What became of one request to an origin. */
export interface Call {
  /** Whether any byte of it may have reached the origin. */
  sent: boolean;
  /** The IP address dialled. Absent with `unchecked`. */
  address: string | undefined;
  /** The upstream proxy resolved the name, so Postern did not check the address. */
  unchecked: true | undefined;
  /** The upstream proxy's origin. */
  via: string | undefined;
  protocol: "http/1.1" | "h2" | "websocket" | "tunnel" | undefined;
  pool: string | undefined;
  cookies: boolean;
  status: number | undefined;
}

/** Closes an exchange. */
export interface Outcome {
  readonly id: string;
  /** `calls[0]` belongs to the intent and `calls[n]` to the nth hop. A refused decision has none. */
  readonly calls: readonly Call[];
  readonly stripped: readonly string[] | undefined;
  /** What left of the request's body. */
  readonly body: { readonly type: string | undefined; readonly size: number; readonly sha256: string } | undefined;
  /** What the agent was given. */
  readonly status: number | undefined;
  /** `refused`: Postern answered. `cut`: the answer broke off. `abandoned`: the agent left first. */
  readonly outcome: "complete" | "refused" | "cut" | "abandoned";
  /** Why it was refused or cut, before or after the decision. */
  readonly code: RefusalCode | undefined;
  readonly reason: string | undefined;
  /** The origin echoed a secret, and this is what Postern did. */
  readonly echo: "masked" | "cut" | undefined;
  readonly labelsAdded?: readonly string[] | undefined;
  readonly bytesUp: number;
  readonly bytesDown: number;
  readonly durationMs: number;
}
