import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { isAvailable } from "../agents/available.ts";
import type { Secret } from "../secrets/secret.ts";
import type { StateFolder } from "../state/folder.ts";
import { openSharedState } from "../state/open.ts";
import type { SharedState } from "../state/shared.ts";

const LOOK_EVERY_MS = 500;

/** Opens the shared state, and logs the start and the end of each outage. */
export function openWatchedState(folder: StateFolder, url: Secret | undefined, logger: Logger): Promise<SharedState> {
  let down = false;
  async function awaitRecovery(): Promise<void> {
    down = true;
    do await sleep(LOOK_EVERY_MS, undefined, { ref: false });
    while (!(await opening.then(isAvailable, () => false)));
    down = false;
    logger.info("the shared state is available again");
  }
  function onError({ message }: Error): void {
    logger.error({ error: message }, "the shared state is unavailable");
    if (!down) void awaitRecovery();
  }
  const opening = openSharedState({ folder, url, onError });
  return opening;
}
