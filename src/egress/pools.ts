import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Route } from "./dial.ts";
import { Pool } from "./pool.ts";

const MOST_POOLS = 4096;

/** Every pool of the process. A pool outlives a reload as long as nothing in its key changes. */
export class Pools {
  readonly #pools = new LRUCache<string, Pool>({ max: MOST_POOLS, dispose: (pool) => pool.close() });

  /** `owner` says whose state the connections are. It holds no secret. */
  of(owner: string, { network, origin, proxy, login }: Route): Pool {
    const via = proxy ? (login?.id ?? "proxy") : "";
    const key = `${owner} ${origin.text} ${network.identity} ${via} ${network.hosts.get(origin.host) ?? ""}`;
    let pool = this.#pools.get(key);
    if (!pool) {
      pool = new Pool(createHash("sha256").update(key).digest("hex").slice(0, 12));
      this.#pools.set(key, pool);
    }
    return pool;
  }

  close(): void {
    this.#pools.clear();
  }
}
