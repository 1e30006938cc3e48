export interface WriteOptions {
  /** When the entry lapses, in milliseconds since the epoch. By default, never. */
  readonly expires?: number | undefined;
  /** On disk before the write resolves. In a cluster: on each host's disk within a second, and when it closes. */
  readonly durable?: boolean | undefined;
  /** Bounds the entries of a table that share `name`. One too many evicts the longest unwritten, or is not stored. */
  readonly group?: { readonly name: string; readonly max: number; readonly evict?: boolean } | undefined;
}

export type Watcher = (key: string, value: string | undefined) => void;

/**
 * Named tables of strings, the same in every process. Whatever cannot be done fails with `StateUnavailable`; a write
 * that fails may still have happened.
 */
export interface SharedState {
  /** After this, reads show every write that had resolved anywhere. Gives no promise if that needed no waiting. */
  current(): Promise<void> | undefined;
  get(table: string, key: string): string | undefined;
  entries(table: string): [key: string, value: string][];
  /** Reports changes, this process's own included, as they are applied. Gives a function that stops it. */
  watch(table: string, watcher: Watcher): () => void;

  put(table: string, key: string, value: string, options?: WriteOptions): Promise<void>;
  delete(table: string, key: string, options?: WriteOptions): Promise<void>;
  /** Writes only over `expected`, and only if the group has room. `undefined` stands for no entry. */
  swap(
    table: string,
    key: string,
    expected: string | undefined,
    value: string | undefined,
    options?: WriteOptions,
  ): Promise<boolean>;
  /** Counts one event and gives 0 or, if the last `window` milliseconds hold `limit`, the milliseconds to wait. */
  count(table: string, key: string, limit: number, window: number): Promise<number>;
  /**
   * Waits to be the one holder of `name`, then runs `work` on a current mirror. The lease is renewed meanwhile, and
   * lapses `ttl` milliseconds after its holder stops: at once, if it died on this host.
   */
  lease<T>(name: string, ttl: number, work: () => Promise<T>): Promise<T>;
  close(): Promise<void>;
}
