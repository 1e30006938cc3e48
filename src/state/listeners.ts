import { randomUUID } from "node:crypto";
import { type Holder, hasDied, thisProcess } from "./holder.ts";
import type { SharedState } from "./shared.ts";

export interface Listener {
  readonly host: string;
  readonly port: number;
}

const TABLE = "listeners";
const TTL_MS = 60_000;

/** Tells the proxies of a listener that they must never dial, until the function that it gives is called. */
export async function announceListener(state: SharedState, { host, port }: Listener): Promise<() => Promise<void>> {
  const id = randomUUID();
  const value = JSON.stringify({ host, port, holder: thisProcess() });
  const announce = (): Promise<void> => state.put(TABLE, id, value, { expires: Date.now() + TTL_MS });
  await announce();
  // The state reports its own outages, and the next renewal makes up for this one.
  const renewal = setInterval(() => announce().catch(() => {}), TTL_MS / 6).unref();
  return () => {
    clearInterval(renewal);
    return state.delete(TABLE, id).catch(() => {});
  };
}

/** Those of every host that shares the state. Read it after `current()`. */
export function announcedListeners(state: SharedState): Listener[] {
  return state.entries(TABLE).flatMap(([, value]) => {
    const { holder, ...listener }: Listener & { holder: Holder } = JSON.parse(value);
    return hasDied(holder) ? [] : [listener];
  });
}
