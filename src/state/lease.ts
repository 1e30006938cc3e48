import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { hasDied, thisProcess } from "./holder.ts";
import type { SharedState } from "./shared.ts";

const TABLE = "leases";
const RETRY_MS = 20;

export async function lease<T>(state: SharedState, name: string, ttl: number, work: () => Promise<T>): Promise<T> {
  const mine = JSON.stringify({ ...thisProcess(), id: randomUUID() });
  const takeFrom = (held: string | undefined): Promise<boolean> =>
    state.swap(TABLE, name, held, mine, { expires: Date.now() + ttl });

  for (;;) {
    await state.current();
    const held = state.get(TABLE, name);
    if ((held === undefined || hasDied(JSON.parse(held))) && (await takeFrom(held))) break;
    await sleep(RETRY_MS);
  }
  // A renewal or release that fails leaves the lease to lapse, and must not cost the work its result.
  const renewal = setInterval(() => takeFrom(mine).catch(() => {}), ttl / 3).unref();
  try {
    return await work();
  } finally {
    clearInterval(renewal);
    await state.swap(TABLE, name, mine, undefined).catch(() => {});
  }
}
