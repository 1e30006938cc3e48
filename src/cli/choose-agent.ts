import type { Snapshot } from "../rules/types.ts";
import { UsageError } from "./errors.ts";

/** The agent that `--agent` names, or the only one that the rules have. */
export function chooseAgent(snapshot: Snapshot, wanted: string | undefined): string {
  const names = [...snapshot.agents.keys()];
  const agent = wanted ?? (names.length === 1 ? names[0] : undefined);
  if (agent !== undefined && snapshot.agents.has(agent)) return agent;
  const problem = wanted === undefined ? "the rules have several agents" : `the rules have no agent "${wanted}"`;
  throw new UsageError(`${problem}: give --agent one of ${names.join(", ")}`);
}
