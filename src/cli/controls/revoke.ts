import { liftFixedLogins, revokeAgent, revokeSession } from "../../agents/revocations.ts";
import type { Snapshot } from "../../rules/types.ts";
import type { SharedState } from "../../state/shared.ts";
import { UsageError } from "../errors.ts";
import type { LocationOptions } from "../locations.ts";
import { plain, warn } from "../terminal.ts";
import { shellWord } from "../variables.ts";
import { withState } from "./state.ts";

export interface RevokeOptions extends LocationOptions {
  readonly session?: string;
  readonly agent?: string;
  readonly lift?: boolean;
}

export function revoke(options: RevokeOptions): Promise<number> {
  const { session, agent } = options;
  if (session) return withState(options, (state, snapshot) => endSession(state, snapshot, session));
  if (!agent) throw new UsageError("say what to revoke: --session ID or --agent NAME");
  return withState(options, (state, snapshot) =>
    options.lift ? lift(state, agent) : endAgent(state, snapshot, agent),
  );
}

async function endSession(state: SharedState, snapshot: Snapshot | undefined, session: string): Promise<number> {
  await revokeSession(state, session);
  say(`Revoked session "${session}": every token for it is refused, even one minted later.`);
  if (snapshot?.agents.has(session)) explainFixedLogins(snapshot, session);
  return 0;
}

async function endAgent(state: SharedState, snapshot: Snapshot | undefined, agent: string): Promise<number> {
  // Revoked even if unknown: the running proxy may have older rules than this file.
  await revokeAgent(state, agent);
  say(`Revoked agent "${agent}": the tokens minted until now are refused. New ones from "postern env" will work.`);
  explainFixedLogins(snapshot, agent);
  if (!snapshot || snapshot.agents.has(agent)) return 0;
  warn(`The rules have no agent "${agent}". Did you mean one of ${[...snapshot.agents.keys()].join(", ")}?`);
  return 1;
}

async function lift(state: SharedState, agent: string): Promise<number> {
  if (!(await liftFixedLogins(state, agent))) {
    warn(`Agent "${agent}" is not shut out.`);
    return 1;
  }
  say(`Agent "${agent}" can log in by a fixed token or "from" again. Its revoked minted tokens stay revoked.`);
  return 0;
}

function explainFixedLogins(snapshot: Snapshot | undefined, agent: string): void {
  const known = snapshot?.agents.get(agent);
  const fix = known?.token ? "Replace the fixed token, then let it back in" : "Let it back in";
  say(`Logins as "${agent}" by a fixed token or "from" are refused too.`);
  say(`${fix} with: postern revoke --agent ${shellWord(agent)} --lift`);
}

function say(line: string): void {
  console.log(plain(line));
}
