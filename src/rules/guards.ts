import { matchNames } from "./globs.ts";
import type { GuardEntry } from "./guard-schema.ts";
import type { Refusal } from "./refusal.ts";
import type { Facts, GraphqlFact, Guards, McpFact, RuleGuards, Verdict } from "./types.ts";

const FINAL = "Trying again will not help.";

/** What an MCP client needs to connect and to call tools. None of it reads or acts by itself. */
const MCP_PLUMBING = [
  "initialize",
  "server/discover",
  "subscriptions/listen",
  "ping",
  "logging/setLevel",
  "tools/list",
  "tools/call",
  "notifications/initialized",
  "notifications/cancelled",
  "notifications/progress",
  "notifications/roots/list_changed",
  "notifications/tasks/status",
];

export function compileGuards(rule: string, entry: GuardEntry): RuleGuards | undefined {
  const { mcp, graphql, labels, approve = false, limit } = entry;
  if (!(mcp || graphql || labels || approve || limit)) return undefined;
  return {
    rule,
    written: {
      "mcp.tools": mcp && (mcp.tools ?? ["(none)"]),
      "mcp.methods": mcp?.methods,
      "graphql.operations": graphql?.operations,
      "graphql.fields": graphql?.fields,
    },
    addLabels: labels?.add ?? [],
    refuseLabels: labels?.refuse ?? [],
    approve,
    limits: limit ? [{ rule, ...limit }] : [],
    mcp: mcp && {
      rule,
      allowsTool: matchNames(mcp.tools ?? []),
      allowsMethod: matchNames([...MCP_PLUMBING, ...(mcp.methods ?? [])]),
    },
    graphql: graphql && {
      operations: graphql.operations,
      allowsField: matchNames(["__typename", ...(graphql.fields ?? ["*"])]),
    },
  };
}

/** What still binds a redirect that has left its rule: the agent takes the answer for that rule's own. */
export function guardsAbroad(guards: RuleGuards): RuleGuards {
  return { ...guards, approve: false, limits: [], graphql: undefined };
}

export function joinGuards(a: Guards | undefined, b: Guards | undefined): Guards | undefined {
  if (!a || !b) return a ?? b;
  const [first, second] = [a.mcp, b.mcp];
  return {
    addLabels: [...new Set([...a.addLabels, ...b.addLabels])],
    refuseLabels: [...new Set([...a.refuseLabels, ...b.refuseLabels])],
    approve: a.approve || b.approve,
    limits: [...a.limits, ...b.limits],
    mcp:
      first && second
        ? { rule: first.rule, allowsTool: (name) => first.allowsTool(name) && second.allowsTool(name) }
        : (first ?? second),
  };
}

/** A refusal, or a fact that is still needed. Nothing if the request passes. Labels come first: they cost no body. */
export function checkGuards(guards: RuleGuards | undefined, facts: Facts): Verdict | undefined {
  if (!guards) return undefined;
  const { rule, refuseLabels, mcp, graphql } = guards;
  const refuse = (refusal: Refusal | undefined): Verdict | undefined => refusal && { refuse: { ...refusal, rule } };

  if (refuseLabels.length > 0) {
    if (!facts.labels) return { need: "labels" };
    const label = facts.labels.find((it) => refuseLabels.includes(it));
    if (label !== undefined) return refuse(labelRefusal(label));
  }
  if (!mcp && !graphql) return undefined;
  if (facts.websocket) return refuse(uninspectable("it asks for an upgrade, whose messages are not inspected"));
  // The inspectors read a request by its real method, so a server must not be told another.
  if (facts.overrides?.some((it) => it !== facts.method)) return refuse(uninspectable("it overrides its method"));
  if (mcp) {
    const verdict = facts.mcp ? refuse(mcpRefusal(mcp, facts.mcp)) : { need: "mcp" as const };
    if (verdict) return verdict;
  }
  if (!graphql) return undefined;
  return facts.graphql ? refuse(graphqlRefusal(graphql, facts.graphql)) : { need: "graphql" };
}

export function labelRefusal(label: string): Refusal {
  return {
    code: "label_denied",
    detail: `This session has read something labelled "${label}", which closes this destination to it. ${FINAL}`,
    reason: `the session has the label ${label}`,
  };
}

function mcpRefusal(guard: NonNullable<RuleGuards["mcp"]>, fact: McpFact): Refusal | undefined {
  if ("uninspectable" in fact) return uninspectable(fact.uninspectable);
  return unlisted("MCP method", fact.methods, guard.allowsMethod) ?? unlisted("MCP tool", fact.tools, guard.allowsTool);
}

function graphqlRefusal(guard: NonNullable<RuleGuards["graphql"]>, fact: GraphqlFact): Refusal | undefined {
  if ("uninspectable" in fact) return uninspectable(fact.uninspectable);
  return (
    unlisted("GraphQL operation type", fact.operations, (type) => guard.operations.includes(type)) ??
    unlisted("GraphQL root field", fact.fields, guard.allowsField)
  );
}

function unlisted(kind: string, names: readonly string[], allows: (name: string) => boolean): Refusal | undefined {
  const name = names.find((it) => !allows(it));
  if (name === undefined) return undefined;
  const reason = `the ${kind} ${JSON.stringify(name)} is not allowed`;
  return { code: "body_denied", detail: `Nothing was sent: ${reason} by the operator's rules. ${FINAL}`, reason };
}

function uninspectable(reason: string): Refusal {
  const detail = `This request must be inspected before it is sent, and cannot be: ${reason}. Sending it again unchanged will not help.`;
  return { code: "body_uninspectable", detail, reason };
}
