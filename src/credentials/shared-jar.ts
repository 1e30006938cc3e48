import { Cookie } from "tough-cookie";
import type { Target } from "../rules/target.ts";
import type { Limits } from "../rules/types.ts";
import type { SharedState } from "../state/shared.ts";
import { type Cookies, expiryOf, Jar } from "./jar.ts";

/** A cookie that is not set again for this long is forgotten, so that the jars of past sessions do not pile up. */
const LONGEST_KEPT_MS = 30 * 86_400_000;
/** Long enough for every process to have rotated too. */
const RETIRED_MS = 60_000;

/** One jar for all processes: each keeps a copy in step with a table of the shared state. */
export class SharedJar {
  readonly #jar = new Jar();
  readonly #state: SharedState;
  readonly #table: string;
  #unwatch: (() => void) | undefined;

  constructor(state: SharedState, name: string) {
    this.#state = state;
    this.#table = `cookies ${name}`;
    const copy = (key: string, value: string | undefined): void => {
      if (value !== serialise(this.#jar.get(key))) this.#jar.put(key, Cookie.fromJSON(value));
    };
    for (const [key, value] of state.entries(this.#table)) copy(key, value);
    this.#unwatch = state.watch(this.#table, copy);
  }

  cookiesFor(target: Target): Cookies | undefined {
    return this.#jar.cookiesFor(target);
  }

  /** Takes a response's `Set-Cookie` values, and resolves once every process would send them. */
  async store(lines: readonly string[], target: Target, limits: Limits): Promise<void> {
    const changed = new Set(lines.flatMap((line) => this.#jar.store(line, target, limits)));
    if (!this.#unwatch) return;
    const writes = [...changed].map((key) => {
      const cookie = this.#jar.get(key);
      const value = serialise(cookie);
      if (value === this.#state.get(this.#table, key)) return undefined;
      if (!cookie || !value) return this.#state.delete(this.#table, key);
      const expires = Math.min(expiryOf(cookie), Date.now() + LONGEST_KEPT_MS);
      return this.#state.put(this.#table, key, value, {
        expires,
        group: { name: "", max: limits.jarCookies, evict: true },
      });
    });
    await Promise.all(writes);
  }

  /** From now on it is this process's own, for the requests that are still using it. */
  detach(): void {
    this.#unwatch?.();
    this.#unwatch = undefined;
  }

  /** After a rotation: the stored cookies go, unless the same secret has come back meanwhile. */
  retire(isBack: () => boolean): void {
    this.detach();
    const [state, table] = [this.#state, this.#table];
    if (state.entries(table).length === 0) return;
    const erase = (): void => {
      // What is not erased now lapses by itself.
      if (!isBack()) for (const [key] of state.entries(table)) state.delete(table, key).catch(() => {});
    };
    setTimeout(erase, RETIRED_MS).unref();
  }
}

function serialise(cookie: Cookie | undefined): string | undefined {
  return cookie && JSON.stringify({ ...cookie.toJSON(), lastAccessed: undefined });
}
