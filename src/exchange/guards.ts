import { ensureCurrent } from "../agents/available.ts";
import { addLabels } from "../agents/labels.ts";
import {
  bindMcpSession,
  checkMcpSession,
  isMcpSessionBound,
  type McpOwner,
  unbindMcpSession,
} from "../agents/mcp-sessions.ts";
import { countRequest } from "../agents/rate-limits.ts";
import { type Headers, header, type Response } from "../http/message.ts";
import { Refused } from "../rules/refusal.ts";
import type { Grant } from "../rules/types.ts";
import type { Hop } from "./hop.ts";
import type { Passage } from "./passage.ts";
import { throwIfWithdrawn } from "./standing.ts";

// What a rule's guards do after the decision, with state that the rules alone do not have.

const SESSION_HEADER = /^mcp[-_.]session[-_.]id$/i;

/**
 * Before a hop is sent. Gives no promise for a request with no guards and no MCP session.
 * `earlier` is the grant under which it was admitted before it was held: no limit counts it twice.
 */
export function admit(passage: Passage, grant: Grant, hop: Hop, earlier?: Grant): Promise<void> | undefined {
  const session = mcpSessionIn(hop.headers);
  passage.guards = grant.guards;
  return grant.guards || session !== undefined ? admitGuarded(passage, grant, hop, session, earlier) : undefined;
}

async function admitGuarded(
  passage: Passage,
  grant: Grant,
  { upload }: Hop,
  session: string | undefined,
  earlier: Grant | undefined,
): Promise<void> {
  const { state } = passage.gateway;
  const { guards } = grant;
  if (session !== undefined) {
    await ensureCurrent(state);
    const owner = mcpOwner(passage, grant);
    // A rule without `mcp` binds nothing, but is no way into a session that another rule has bound.
    if (guards?.mcp || isMcpSessionBound(state, session, owner.origin)) checkMcpSession(state, session, owner);
  }
  for (const limit of guards?.limits ?? []) {
    if (earlier?.guards?.limits.some(({ rule }) => rule === limit.rule)) continue;
    await countRequest(state, passage.request.caller.agent, limit.rule, limit);
  }
  if (!upload || !guards?.refuseLabels.length) return;
  // Another process may have labelled the session a moment ago, so each piece asks before it goes.
  upload.beforeEachPiece = async (): Promise<void> => {
    try {
      await ensureCurrent(state);
      throwIfWithdrawn(passage);
    } catch (error) {
      passage.cancellation.cancel(error as Error);
      throw error;
    }
  };
}

/** When a guarded hop's response has come, and before any of it reaches the agent. */
export async function settle(passage: Passage, grant: Grant, hop: Hop, { status, headers }: Response): Promise<void> {
  const { gateway, request, journal } = passage;
  const { addLabels: labels = [], mcp } = grant.guards ?? {};
  if (labels.length > 0) {
    await ensureCurrent(gateway.state);
    await addLabels(gateway.state, request.caller, labels);
    journal.labelsAdded = [...new Set([...(journal.labelsAdded ?? []), ...labels])];
  }
  if (!mcp) return;
  const [used, given] = [mcpSessionIn(hop.headers), header(headers, "mcp-session-id")];
  const owner = mcpOwner(passage, grant);
  if (used !== undefined && hop.method === "DELETE" && status < 300) await unbindMcpSession(gateway.state, used, owner);
  else if (given !== undefined && given !== used && !(await bindMcpSession(gateway.state, given, owner))) {
    throw new Refused("upstream_failed", "The origin gave out an MCP session id that is already someone else's.");
  }
}

function mcpOwner({ request }: Passage, { target, rule, guards, credential }: Grant): McpOwner {
  const { agent, session } = request.caller;
  return { origin: target.origin.text, rule: guards?.mcp?.rule ?? rule.id, agent, session, credential };
}

function mcpSessionIn(headers: Headers): string | undefined {
  let session: string | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i] as string;
    if (name.length !== "mcp-session-id".length || !SESSION_HEADER.test(name)) continue;
    if (session !== undefined) throw new Refused("session_not_found", "The request names more than one MCP session.");
    session = headers[i + 1];
  }
  return session;
}
