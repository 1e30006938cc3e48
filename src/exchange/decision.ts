import type { Decision } from "../audit/entries.ts";
import { withoutQuery } from "../http/message.ts";
import { urlOf } from "../rules/target.ts";
import type { Facts, Verdict } from "../rules/types.ts";

/** Makes text fit for the log. */
export interface Redaction {
  redact(text: string): string;
  redactUrl(url: string): string;
}

/** One call of `decide()` as the log keeps it. */
export function decisionOf(facts: Facts, verdict: Verdict, redaction: Redaction): Decision {
  const written = urlOf(facts.target);
  const url = redaction.redactUrl(written);
  let masked = url !== written && withoutQuery(url) !== withoutQuery(written);
  const clean = <T>(fact: T): T => {
    if (fact === undefined) return fact;
    return JSON.parse(JSON.stringify(fact), (_, value: unknown) => {
      const redacted = typeof value === "string" ? redaction.redact(value) : value;
      masked ||= redacted !== value;
      return redacted;
    });
  };
  const refusal = "refuse" in verdict ? verdict.refuse : undefined;
  const grant = "allow" in verdict ? verdict.allow : undefined;
  return {
    method: facts.method,
    url,
    overrides: clean(facts.overrides),
    pick: clean(facts.pick),
    mcp: clean(facts.mcp),
    graphql: clean(facts.graphql),
    masked: masked || undefined,
    labels: facts.labels,
    websocket: facts.websocket,
    secretInLocation: facts.secretInLocation || undefined,
    verdict: grant ? "allow" : "deny",
    code: refusal?.code,
    rule: grant?.rule.id ?? refusal?.rule,
    credential: grant?.credential,
  };
}
