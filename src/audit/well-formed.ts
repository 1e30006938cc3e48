import { isCapture } from "./capture.ts";
import type { Call, Decision, Intent, Outcome } from "./entries.ts";
import type { LogRecord, RefusalCount } from "./format.ts";

// A log may be damaged or forged, and even printing an object can throw. So each field is checked for its type before
// a reader has it. Most may be absent, and words that a later version adds to a field pass.

/** The year 10000, well short of the times at which `Date` throws. */
const LATEST_TIME = Date.UTC(10_000, 0);

/** Whether the parts of a record that readers use have their types. */
export function isWellFormed({ snapshot, intent, hop, outcome, refusals, capture, lost }: LogRecord): boolean {
  return (
    (!snapshot || isText(snapshot.hash)) &&
    (!intent || isIntent(intent)) &&
    (!hop || (isDecision(hop) && isText(hop.cause))) &&
    (!outcome || isOutcome(outcome)) &&
    (!refusals || isCount(refusals)) &&
    (!capture || isCapture(capture)) &&
    (!lost || isNumber(lost.outcomes))
  );
}

function isIntent(intent: Intent): boolean {
  const { time, agent, session, client, parent, approval } = intent;
  return (
    isDecision(intent) &&
    isTime(time) &&
    [agent, session, client, parent].every(isText) &&
    (!approval || [approval.id, approval.verdict, approval.by].every(isText))
  );
}

function isDecision(decision: Decision & { readonly id: string }): boolean {
  const { id, method, url, pick, verdict, code, rule, credential, overrides, labels, mcp, graphql } = decision;
  return (
    typeof id === "string" &&
    [method, url, pick, verdict, code, rule, credential].every(isText) &&
    isNames(overrides) &&
    isNames(labels) &&
    isFact(mcp, "methods", "tools") &&
    isFact(graphql, "operations", "fields")
  );
}

/** An inspected body gives either the reason for a doubt or two lists of names. */
function isFact(fact: unknown, first: string, second: string): boolean {
  if (fact === undefined) return true;
  if (!isObject(fact)) return false;
  if ("uninspectable" in fact) return isText(fact.uninspectable);
  return [fact[first], fact[second]].every((names) => names !== undefined && isNames(names));
}

function isOutcome(record: Outcome): boolean {
  const { calls, outcome, code, reason, echo, status, bytesUp, bytesDown, durationMs, body } = record;
  return (
    Array.isArray(calls) &&
    calls.every(isCall) &&
    [outcome, code, reason, echo].every(isText) &&
    [status, bytesUp, bytesDown, durationMs].every(isNumber) &&
    isNames(record.stripped) &&
    isNames(record.labelsAdded) &&
    (!body || (isText(body.type) && isText(body.sha256) && isNumber(body.size)))
  );
}

function isCall(call: Call): boolean {
  return (
    isObject(call) &&
    [call.address, call.via, call.protocol, call.pool].every(isText) &&
    isFlag(call.sent) &&
    isFlag(call.cookies) &&
    isNumber(call.status)
  );
}

function isCount({ time, until, count, agent, client, code }: RefusalCount): boolean {
  return isTime(time) && isTime(until) && typeof count === "number" && [agent, client, code].every(isText);
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

function isNames(value: unknown): boolean {
  return value === undefined || (Array.isArray(value) && value.every(isText));
}

function isText(value: unknown): boolean {
  return value === undefined || typeof value === "string";
}

function isNumber(value: unknown): boolean {
  return value === undefined || typeof value === "number";
}

function isFlag(value: unknown): boolean {
  return value === undefined || typeof value === "boolean";
}

function isTime(value: unknown): boolean {
  return typeof value === "number" && value >= 0 && value < LATEST_TIME;
}
