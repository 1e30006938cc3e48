import { describeExchange, type Exchange, type Recorded } from "../audit/exchange.ts";
import { createReplayer } from "../audit/replay.ts";
import { isRefused } from "../audit/summary.ts";
import { REFUSALS } from "../rules/refusal.ts";
import type { RulesInLog } from "./trial.ts";

export interface Row {
  readonly exchange: Exchange;
  readonly refused: boolean;
}

export interface Detail extends Row {
  /** What its code means. */
  readonly title: string | undefined;
  readonly reason: string | undefined;
  /** The entry that decided, as the log recorded it. */
  readonly entry: unknown;
  /** Whether it is worth reading the log for a capture. A hop may gain `capture` from any rule. */
  readonly mayBeCaptured: boolean;
}

export function rowOf(recorded: Recorded): Row {
  return { exchange: describeExchange(recorded), refused: isRefused(recorded) };
}

export function detailOf(recorded: Recorded): Detail {
  const row = rowOf(recorded);
  const { code, rule, reason } = row.exchange;
  const { rules = [], deny = [] } = (recorded.rules?.recorded ?? {}) as RulesInLog;
  const replay = createReplayer()(recorded);
  return {
    ...row,
    title: code ? REFUSALS[code]?.[1] : undefined,
    reason: reason ?? (replay.result === "same" ? replay.reason : undefined),
    mayBeCaptured:
      recorded.outcome !== undefined && row.exchange.verdict === "allow" && rules.some((it) => "capture" in it),
    entry: [...deny, ...rules].find(({ id }) => id === rule),
  };
}
