import type { RefusalCode } from "../rules/refusal.ts";
import type { Call, Decision, HopIntent, Intent, Outcome } from "./entries.ts";

export interface RecordedRules {
  readonly hash: string;
  readonly recorded: unknown;
}

/** The records of one exchange, joined. */
export interface Recorded {
  readonly intent: Intent;
  readonly rules: RecordedRules | undefined;
  readonly hops: { readonly hop: HopIntent; readonly rules: RecordedRules | undefined }[];
  /** Absent while it is open, and after a crash. */
  outcome: Outcome | undefined;
  /** It stands for this many refusals that were only counted. */
  readonly count?: number;
}

/** One request to an origin: how it was decided, and what became of it. */
export interface Leg {
  readonly method: string | null;
  readonly url: string | null;
  readonly verdict: "allow" | "deny";
  readonly code: RefusalCode | null;
  readonly rule: string | null;
  readonly credential: string | null;
  readonly pool: string | null;
  readonly cookies: boolean | null;
  /** `null` when no outcome says. */
  readonly sent: boolean | null;
  readonly address: string | null;
  readonly via: string | null;
  readonly protocol: NonNullable<Call["protocol"]> | null;
  readonly status: number | null;
  readonly unchecked?: true | undefined;
  readonly masked?: true | undefined;
  readonly overrides?: readonly string[] | undefined;
  readonly pick?: string | undefined;
  readonly labels?: Decision["labels"];
  readonly mcp?: Decision["mcp"];
  readonly graphql?: Decision["graphql"];
}

/** An exchange as `audit show --json` prints it. */
export interface Exchange extends Leg {
  readonly id: string;
  readonly time: string;
  readonly agent: string | null;
  readonly session: string | null;
  readonly client: string | null;
  readonly body: NonNullable<Outcome["body"]> | null;
  readonly rules: string | null;
  readonly stripped: readonly string[];
  readonly parent: string | null;
  readonly hops: readonly (Leg & { readonly cause: HopIntent["cause"] })[];
  readonly outcome: Outcome["outcome"] | null;
  readonly bytesUp: number | null;
  readonly bytesDown: number | null;
  readonly durationMs: number | null;
  /** The origin's answer to the first request, where hops followed it. */
  readonly firstStatus?: number | undefined;
  readonly reason?: string | undefined;
  readonly echo?: Outcome["echo"];
  readonly approval?: Intent["approval"];
  readonly labelsAdded?: Outcome["labelsAdded"];
  readonly count?: number | undefined;
}

export function describeExchange(recorded: Recorded): Exchange {
  const { intent, outcome } = recorded;
  const first = describeLeg(intent, outcome, 0);
  const hops = recorded.hops.map(({ hop }, index) => ({ cause: hop.cause, ...describeLeg(hop, outcome, index + 1) }));
  return {
    id: intent.id,
    time: new Date(intent.time).toISOString(),
    agent: intent.agent ?? null,
    session: intent.session ?? null,
    client: intent.client ?? null,
    method: first.method,
    url: first.url,
    body: outcome?.body ?? null,
    rules: recorded.rules?.hash ?? null,
    verdict: first.verdict,
    code: codeOf(recorded) ?? null,
    rule: first.rule,
    credential: first.credential,
    pool: first.pool,
    cookies: first.cookies,
    stripped: outcome?.stripped ?? [],
    sent: hops.some((hop) => hop.sent) || first.sent,
    address: first.address,
    via: first.via,
    protocol: first.protocol,
    parent: intent.parent ?? null,
    hops,
    status: outcome?.status ?? null,
    outcome: outcome?.outcome ?? null,
    bytesUp: outcome?.bytesUp ?? null,
    bytesDown: outcome?.bytesDown ?? null,
    durationMs: outcome?.durationMs ?? null,
    firstStatus: hops.length > 0 ? (first.status ?? undefined) : undefined,
    reason: outcome?.reason,
    echo: outcome?.echo,
    unchecked: first.unchecked,
    masked: first.masked,
    overrides: first.overrides,
    pick: first.pick,
    labels: first.labels,
    mcp: first.mcp,
    graphql: first.graphql,
    approval: intent.approval,
    labelsAdded: outcome?.labelsAdded,
    count: recorded.count,
  };
}

/** Why it was refused or cut, at the decision or after it. */
export function codeOf({ intent, hops, outcome }: Recorded): RefusalCode | undefined {
  return outcome?.code ?? intent.code ?? hops.at(-1)?.hop.code;
}

export function decisionsOf({ intent, hops }: Recorded): Decision[] {
  return [intent, ...hops.map(({ hop }) => hop)];
}

function describeLeg(decision: Decision, outcome: Outcome | undefined, index: number): Leg {
  const call = outcome?.calls[index];
  const known = outcome !== undefined || decision.verdict === "deny";
  return {
    method: decision.method ?? null,
    url: decision.url ?? null,
    verdict: decision.verdict,
    code: decision.code ?? null,
    rule: decision.rule ?? null,
    credential: decision.credential ?? null,
    pool: call?.pool ?? null,
    cookies: call?.cookies ?? (known ? false : null),
    sent: call?.sent ?? (known ? false : null),
    address: call?.address ?? null,
    via: call?.via ?? null,
    protocol: call?.protocol ?? null,
    status: call?.status ?? null,
    unchecked: call?.unchecked,
    masked: decision.masked,
    overrides: decision.overrides,
    pick: decision.pick,
    labels: decision.labels,
    mcp: decision.mcp,
    graphql: decision.graphql,
  };
}
