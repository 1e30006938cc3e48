import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { header } from "../http/message.ts";
import { loadGraphql, loadMcp } from "../inspect/load.ts";
import type { WholeRequest } from "../inspect/request.ts";
import { decide, relaysUnopened } from "../rules/decide.ts";
import { loadRules } from "../rules/load.ts";
import { methodOverrides } from "../rules/overrides.ts";
import { formatDuration } from "../rules/quantities.ts";
import { parseTarget } from "../rules/target.ts";
import type { Facts, Grant, Snapshot } from "../rules/types.ts";
import { chooseAgent } from "./choose-agent.ts";
import { UsageError } from "./errors.ts";
import { type LocationOptions, rulesFile } from "./locations.ts";

interface ExplainOptions extends LocationOptions {
  readonly agent?: string;
  readonly json?: boolean;
  readonly header?: readonly string[];
  /** Text, or `@` and a file. */
  readonly body?: string;
  readonly label?: readonly string[];
}

type Explanation = Record<"verdict" | "code" | "rule" | "credential" | "reason", string | null>;

/** Says what the proxy would decide, with no lookup, connection or secret. */
export async function explain(method: string, url: string, options: ExplainOptions): Promise<number> {
  const snapshot = loadRules(rulesFile(options).path);
  const explanation = await judge(snapshot, factsOf(snapshot, method.toUpperCase(), url, options), options);
  const lines = Object.entries(explanation).flatMap(([key, value]) => (value ? key.padEnd(12) + value : []));
  console.log(options.json ? JSON.stringify(explanation) : lines.join("\n"));
  return explanation.verdict === "allow" ? 0 : 1;
}

function factsOf(snapshot: Snapshot, method: string, url: string, options: ExplainOptions): Facts {
  const agent = chooseAgent(snapshot, options.agent);

  // Clients keep the fragment to themselves.
  const target = parseTarget((/^\w+:\/\//.test(url) ? url : `https://${url}`).replace(/#.*/s, ""));
  if (!target) throw new UsageError("the URL is not valid: write it like https://api.example.com/path, with no login");
  if (method === "CONNECT" || relaysUnopened(snapshot, agent, target.origin)) {
    return { agent, method: "CONNECT", target: { origin: target.origin, path: "" } };
  }
  const headers = (options.header ?? []).map(splitHeader);
  const picks = headers.filter(([name]) => name === "postern-credential").map(([, value]) => value);
  const pick = picks.length > 0 ? picks.join(", ") : undefined;
  const websocket = headers.some(([name]) => name === "upgrade") || undefined;
  const labels = options.label?.flatMap((list) => list.split(/\s*,\s*/)) ?? [];
  return { agent, method, target, pick, websocket, labels, overrides: methodOverrides(headers.flat(), target.path) };
}

function splitHeader(line: string): [string, string] {
  const [, name, value = ""] = /^([^\s:]+):(.*)$/.exec(line) ?? [];
  if (!name) throw new UsageError('write --header as "Name: value"');
  return [name.toLowerCase(), value.trim()];
}

async function judge(snapshot: Snapshot, facts: Facts, options: ExplainOptions): Promise<Explanation> {
  const verdict = decide(snapshot, facts);
  if ("need" in verdict) {
    if (options.body === undefined && facts.method === "POST") {
      const reason = `the rule's "${verdict.need}" key judges the body: give it with --body`;
      return { verdict: "unknown", code: null, rule: null, credential: null, reason };
    }
    const inspect = verdict.need === "mcp" ? (await loadMcp()).mcpFact : (await loadGraphql()).graphqlFact;
    return judge(snapshot, { ...facts, [verdict.need]: inspect(requestOf(snapshot, facts, options)) }, options);
  }
  if ("refuse" in verdict) {
    const { code, rule = null, reason, detail } = verdict.refuse;
    return { verdict: "deny", code, rule, credential: null, reason: reason ?? detail };
  }
  const { rule, credential = null } = verdict.allow;
  const fault = await addressFault(snapshot, verdict.allow);
  if (fault) return { verdict: "deny", code: "address_denied", rule: rule.id, credential: null, reason: fault };
  const reason = [`rule ${rule.id} is the first that matches`, ...remarksOn(verdict.allow)].join("; ");
  return { verdict: "allow", code: null, rule: rule.id, credential, reason };
}

function requestOf({ limits }: Snapshot, { method, target }: Facts, options: ExplainOptions): WholeRequest {
  const headers = (options.header ?? []).flatMap(splitHeader);
  if (header(headers, "content-type") === undefined) headers.push("content-type", "application/json");
  return { method, path: target.path, headers, body: readBody(options.body ?? ""), limit: limits.inspectedBody };
}

function readBody(given: string): Buffer {
  if (!given.startsWith("@")) return Buffer.from(given);
  try {
    return readFileSync(given === "@-" ? 0 : given.slice(1));
  } catch (error) {
    throw new UsageError(`--body: ${(error as Error).message}`);
  }
}

function* remarksOn({ rule, guards }: Grant): Generator<string> {
  if (!rule.intercept) yield "it relays the tunnel unopened";
  if (!guards) return;
  if (guards.refuseLabels.length > 0) yield `it is closed to a session labelled ${guards.refuseLabels.join(" or ")}`;
  if (guards.addLabels.length > 0) yield `it labels the session ${guards.addLabels.join(" and ")}`;
  if (guards.approve) yield "the request waits for an approval";
  for (const { requests, per } of guards.limits) yield `it admits ${requests} requests in ${formatDuration(per)}`;
}

/** Only an IP literal or a `dns.hosts` answer is known offline. */
async function addressFault({ dns, upstream: { proxy } }: Snapshot, grant: Grant): Promise<string | undefined> {
  const { origin } = grant.target;
  const resolvedHere = proxy?.resolve !== "proxy" || proxy.bypasses(origin);
  const addresses = isIP(origin.host) ? [origin.host] : resolvedHere && dns.hosts.get(origin.host);
  if (!addresses) return undefined;
  const { addressRefusal } = await import("../egress/address.ts");
  return addresses.map((address) => addressRefusal(address, grant.addresses)).find(Boolean);
}
