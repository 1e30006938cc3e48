import { hash } from "node:crypto";
import { Refused } from "../rules/refusal.ts";
import type { SharedState } from "../state/shared.ts";
import { refuseUnavailable, type Session } from "./available.ts";

/** Everything that must be the same for an `Mcp-Session-Id` to be used again. */
export interface McpOwner extends Session {
  readonly origin: string;
  readonly rule: string;
  readonly credential: string | undefined;
}

const TABLE = "mcp sessions";
// Past this the agent's oldest binding goes, and its client starts a new session on the 404.
const MAX_PER_AGENT = 10_000;

/** Gives false if the id belongs to another owner, who keeps it. */
export async function bindMcpSession(state: SharedState, id: string, owner: McpOwner): Promise<boolean> {
  if (owns(state, id, owner)) return true;
  const group = { name: owner.agent, max: MAX_PER_AGENT, evict: true };
  const bound = await state.swap(TABLE, keyOf(id, owner), undefined, nameOf(owner), { group }).catch(refuseUnavailable);
  return bound || owns(state, id, owner);
}

/** Throws the same refusal for another's id as for an unknown one, so that ids cannot be probed. */
export function checkMcpSession(state: SharedState, id: string, owner: McpOwner): void {
  if (owns(state, id, owner)) return;
  throw new Refused("session_not_found", "This MCP session is not known here. Start a new one with initialize.");
}

export function isMcpSessionBound(state: SharedState, id: string, origin: string): boolean {
  return state.get(TABLE, keyOf(id, { origin })) !== undefined;
}

/** Leaves another owner's binding alone. */
export async function unbindMcpSession(state: SharedState, id: string, owner: McpOwner): Promise<void> {
  await state.swap(TABLE, keyOf(id, owner), nameOf(owner), undefined).catch(refuseUnavailable);
}

function owns(state: SharedState, id: string, owner: McpOwner): boolean {
  return state.get(TABLE, keyOf(id, owner)) === nameOf(owner);
}

/** Each origin has ids of its own, so one cannot squat on another's. */
function keyOf(id: string, { origin }: Pick<McpOwner, "origin">): string {
  return digest([origin, id]);
}

function nameOf({ rule, agent, session, credential }: McpOwner): string {
  return digest([rule, agent, session, credential]);
}

// Hashed, so that an entry's size does not depend on what an origin sent.
function digest(parts: readonly (string | undefined)[]): string {
  return hash("sha256", JSON.stringify(parts), "base64url");
}
