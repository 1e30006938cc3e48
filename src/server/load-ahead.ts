import { loadGraphql, loadMcp, loadToolList } from "../inspect/load.ts";
import type { Snapshot } from "../rules/types.ts";

/**
 * Loads the code that requests under these rules would otherwise load as they need it. Node never tries a failed import
 * again, so one that met a moment with no free descriptor would break its feature until the next start.
 */
export async function loadAhead({ policy }: Snapshot): Promise<void> {
  await import("../egress/http1.ts");
  await import("../egress/websocket.ts");
  await import("../masking/websocket.ts");
  if (policy.rules.some(({ guards }) => guards?.graphql)) await loadGraphql();
  if (policy.rules.some(({ guards }) => guards?.mcp)) {
    await loadMcp();
    await loadToolList();
  }
}
