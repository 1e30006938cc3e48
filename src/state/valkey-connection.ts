import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { isIP } from "node:net";
import { Redis, type RedisOptions } from "iovalkey";
import type { Secret } from "../secrets/secret.ts";
import { StateError, StateUnavailable } from "./errors.ts";
import { KEY, SYNC_SCRIPT, type SyncReply, type SyncRequest } from "./valkey-script.ts";

export interface Connection {
  sync(request: Omit<SyncRequest, Supplied>, snapshot: string, records: readonly string[]): Promise<SyncReply>;
  close(): void;
}

type Supplied = "database" | "channel" | "mirror" | "nextEpoch";

const USES_TLS: Record<string, boolean> = { "redis:": false, "valkey:": false, "rediss:": true, "valkeys:": true };
const TIMEOUT_MS = 3000;
const RECONNECT_MS = 100;

const OPTIONS: RedisOptions = {
  connectTimeout: TIMEOUT_MS,
  commandTimeout: TIMEOUT_MS,
  disconnectTimeout: RECONNECT_MS,
  retryStrategy: () => RECONNECT_MS,
  // A write that is sent late, or twice, would happen after its caller was told that it had failed.
  enableOfflineQueue: false,
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  autoResubscribe: false,
};

/** Reconnects by itself. `onNews` is called when there may be something to read, `onLost` when the link drops. */
export async function connect(url: Secret, onNews: () => void, onLost: () => void): Promise<Connection> {
  const { database, ...address } = parseUrl(url);
  const channel = `${KEY}:${database}`;
  const mirror = randomUUID();
  const client = new Redis({ ...OPTIONS, ...address });
  const subscriber = new Redis({ ...OPTIONS, ...address });
  let problem = "not connected";

  client.on("error", (error: Error) => (problem = error.message));
  client.on("ready", onNews).on("close", onLost);
  // Messages only save waiting for the next heartbeat, so their failures need no report.
  subscriber.on("error", () => {}).on("ready", () => subscriber.subscribe(channel).catch(() => {}));
  subscriber.on("message", (_channel, sender) => sender === mirror || onNews());
  for (const each of [client, subscriber]) each.on("connect", () => muffle(each));
  await once(client, "ready", { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => {});

  function unavailable(why: string): StateUnavailable {
    // The library's own error is left behind: it carries the arguments of AUTH, which a server may also quote.
    const told = address.password ? why.replaceAll(address.password, "[secret]") : why;
    return new StateUnavailable(`cannot use the cluster's server at ${address.host}:${address.port}: ${told}`);
  }

  return {
    async sync(request, snapshot, records) {
      if (client.status !== "ready") throw unavailable(problem);
      const ask = JSON.stringify({ ...request, database, channel, mirror, nextEpoch: randomUUID() });
      try {
        return (await client.eval(SYNC_SCRIPT, 1, KEY, ask, snapshot, ...records)) as SyncReply;
      } catch (error) {
        problem = (error as Error).message;
        // A silent link, or a primary that has become a replica, is mended only by dialling again.
        if (client.status === "ready") client.disconnect(true);
        throw unavailable(problem);
      }
    },
    close() {
      for (const each of [client, subscriber]) {
        muffle(each);
        each.disconnect();
      }
    },
  };
}

/** The library hears only a socket's first error. A TLS socket can have a second, which would end the process. */
function muffle({ stream }: Redis): void {
  stream?.on("error", () => {});
}

function parseUrl(url: Secret): RedisOptions & { database: number } {
  try {
    const { protocol, hostname, port, username, password, pathname, search, hash } = new URL(url.reveal());
    const host = hostname.replace(/^\[|\]$/g, "");
    if (!(protocol in USES_TLS) || !host || !/^\/?\d{0,5}$/.test(pathname) || search || hash) throw new Error();
    return {
      host,
      port: Number(port || 6379),
      username: decodeURIComponent(username),
      password: decodeURIComponent(password),
      database: Number(pathname.slice(1)),
      ...(USES_TLS[protocol] && { tls: isIP(host) ? {} : { servername: host } }),
    };
  } catch {
    throw new StateError(
      "cluster.url must be redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], with the password percent-encoded; valkey:// is the same, and rediss:// or valkeys:// use TLS",
    );
  }
}
