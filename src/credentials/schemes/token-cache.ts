import { header } from "../../http/message.ts";
import type { Outgoing, OwnCall } from "../scheme.ts";
import type { Token } from "./token.ts";

/** A token as it is sent: each form is a whole `Authorization` value. */
export interface Presented extends Token {
  readonly bearer: string;
  readonly basic?: string;
}

export interface TokenCache {
  /** Adds `Authorization`. It waits only if a token must be fetched. */
  authorize(request: Outgoing, form?: "bearer" | "basic"): void | Promise<void>;
  /** Told of a 401. True if another try would carry another token. */
  rejected(request: Outgoing): boolean;
}

/** So long a failure stands, or a 401 to a token that replaced a rejected one. A busy agent cannot flood the endpoint. */
const PAUSE_MS = 1000;

/** One token, fetched once however many requests wait. `obtain` is told which one will no longer do. */
export function tokenCache(obtain: (call: OwnCall, stale: string | undefined) => Promise<Presented>): TokenCache {
  let token: Presented | undefined;
  let wasRejected = false;
  let trustedUntil = 0;
  let fetching: Promise<Presented> | undefined;
  let failure: { readonly error: unknown; readonly until: number } | undefined;

  const usable = (): Presented | undefined => (token && !wasRejected && Date.now() < token.expires ? token : undefined);

  async function renew(call: OwnCall): Promise<Presented> {
    try {
      token = await obtain(call, token?.value);
      trustedUntil = wasRejected ? Date.now() + PAUSE_MS : 0;
      wasRejected = false;
      return token;
    } catch (error) {
      failure = { error, until: Date.now() + PAUSE_MS };
      const old = usable();
      if (old) return old;
      throw error;
    }
  }

  function current(call: OwnCall): Presented | Promise<Presented> {
    const [held, now] = [usable(), Date.now()];
    const paused = failure && now < failure.until ? failure : undefined;
    // Ahead of expiry, the one request that finds the token due waits, and the others go on with it.
    if (held && (now < held.renews || fetching || paused)) return held;
    if (paused) throw paused.error;
    fetching ??= renew(call).finally(() => {
      fetching = undefined;
    });
    return fetching;
  }

  return {
    authorize(request, form = "bearer"): void | Promise<void> {
      const add = (ready: Presented): void => void request.headers.push("Authorization", ready[form] ?? ready.bearer);
      const found = current(request.call);
      return found instanceof Promise ? found.then(add) : add(found);
    },
    rejected({ headers }): boolean {
      const sent = header(headers, "authorization");
      if (sent !== token?.bearer && sent !== token?.basic) return true;
      wasRejected ||= Date.now() >= trustedUntil;
      return wasRejected;
    },
  };
}
