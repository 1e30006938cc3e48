import { clearLabels, listLabelled } from "../../agents/labels.ts";
import { safeJson } from "../../audit/text.ts";
import { UsageError } from "../errors.ts";
import type { LocationOptions } from "../locations.ts";
import { formatTime, plain, print, table, warn } from "../terminal.ts";
import { withState } from "./state.ts";

const COLUMNS = [{ title: "SESSION" }, { title: "AGENT" }, { title: "LABELS" }, { title: "TOKENS EXPIRE" }];

export async function list(options: LocationOptions & { readonly json?: boolean }): Promise<number> {
  const sessions = await withState(options, async (state) => listLabelled(state));
  if (options.json) {
    for (const { session, agent, labels, until } of sessions) {
      await print(`${safeJson({ id: session, session, agent, labels, until: until && new Date(until) })}\n`);
    }
  } else if (sessions.length === 0) warn("No session has labels.");
  else {
    const rows = sessions.map(({ session, agent, labels, until }) => [
      session,
      agent,
      labels.join(","),
      until === null ? "never" : formatTime(until),
    ]);
    await print(table(COLUMNS)(rows));
  }
  return 0;
}

export function clear(id: string, options: LocationOptions & { readonly agent?: string }): Promise<number> {
  return withState(options, async (state) => {
    const found = listLabelled(state).filter(
      ({ session, agent }) => session === id && agent === (options.agent ?? agent),
    );
    const [only] = found;
    if (!only) {
      warn(`No session "${id}" has labels. See "postern sessions list".`);
      return 1;
    }
    if (found.length > 1) {
      const agents = found.map(({ agent }) => agent).join(", ");
      throw new UsageError(plain(`several agents have a session "${id}": give --agent one of ${agents}`));
    }
    await clearLabels(state, only);
    console.log(plain(`Cleared ${only.labels.join(", ")} from session "${id}" of agent "${only.agent}".`));
    return 0;
  });
}
