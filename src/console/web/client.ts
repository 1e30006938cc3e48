import { useEffect, useState } from "preact/hooks";

/** Not a cookie: a browser would send that to every other port of this host. */
const TOKEN_KEY = "postern-token";

export class CallError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Posts `body` if there is one. */
export async function call<Answer>(path: string, body?: string, signal?: AbortSignal): Promise<Answer> {
  const headers = { authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}` };
  // biome-ignore lint/style/noRestrictedGlobals: this runs in the browser, which the page's policy confines to the console.
  const response = await fetch(`/api/${path}`, { method: body === undefined ? "GET" : "POST", headers, body, signal });
  const answer = await response.json();
  if (!response.ok) throw new CallError(response.status, answer.error);
  return answer;
}

/** Trades the ticket in the link for the token. A spent one leaves things as they were. */
export async function logIn(): Promise<void> {
  const ticket = location.hash.slice(1);
  if (!ticket) return;
  history.replaceState(null, "", location.pathname + location.search);
  const answer = await call<{ token: string }>("login", ticket).catch(() => undefined);
  if (answer) localStorage.setItem(TOKEN_KEY, answer.token);
}

export interface Loaded<Answer> {
  readonly data?: Answer | undefined;
  readonly error?: Error | undefined;
}

/** Keeps the last answer until the next has come, so that nothing flickers. A new `version` asks again. */
export function useAnswer<Answer>(path: string, version: unknown): Loaded<Answer> {
  const [loaded, setLoaded] = useState<Loaded<Answer>>({});
  useEffect(() => {
    const wanted = new AbortController();
    call<Answer>(path, undefined, wanted.signal).then(
      (data) => setLoaded({ data }),
      (error) => wanted.signal.aborted || setLoaded({ error }),
    );
    return () => wanted.abort();
  }, [path, version]);
  return loaded;
}

/** Asks again `pause` milliseconds after each answer. An error keeps the last data. */
export function usePolled<Answer>(path: string, pause: number): Loaded<Answer> {
  const [loaded, setLoaded] = useState<Loaded<Answer>>({});
  useEffect(() => {
    let isWanted = true;
    async function poll(): Promise<void> {
      if (!isWanted) return;
      await call<Answer>(path).then(
        (data) => setLoaded({ data }),
        (error) => setLoaded(({ data }) => ({ data, error })),
      );
      setTimeout(poll, pause);
    }
    void poll();
    return () => {
      isWanted = false;
    };
  }, [path, pause]);
  return loaded;
}
