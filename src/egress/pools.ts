import { hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Origin } from "../rules/target.ts";
import type { Route } from "./dial.ts";
import { Pool } from "./pool.ts";

const MOST_POOLS = 4096;

/** The last key for each origin. The same string is found far sooner than an equal one. */
const lastKeys = new WeakMap<Origin, { readonly parts: readonly unknown[]; readonly key: string }>();

/** Every pool of the process. A pool outlives a reload as long as nothing in its key changes. */
export class Pools {
  readonly #pools = new LRUCache<string, Pool>({ max: MOST_POOLS, dispose: (pool) => pool.close() });

  /** `owner` says whose state the connections are. It holds no secret. */
  of(owner: string, route: Route): Pool {
    const key = keyOf(owner, route);
    let pool = this.#pools.get(key);
    if (!pool) {
      pool = new Pool(hash("sha256", key, "hex").slice(0, 12));
      this.#pools.set(key, pool);
    }
    return pool;
  }

  close(): void {
    this.#pools.clear();
  }
}

function keyOf(owner: string, { network, origin, proxy, login }: Route): string {
  const via = proxy ? (login?.id ?? "proxy") : "";
  const parts = [owner, origin.text, network.identity, via, network.hosts.get(origin.host)];
  const last = lastKeys.get(origin);
  if (last?.parts.every((part, i) => part === parts[i])) return last.key;
  const key = parts.join(" ");
  lastKeys.set(origin, { parts, key });
  return key;
}
