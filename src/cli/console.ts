import { once } from "node:events";
import { existsSync } from "node:fs";
import ipaddr from "ipaddr.js";
import { isUnreadable } from "../audit/source.ts";
import { logRoutes } from "../console/api.ts";
import { heldRoutes } from "../console/held.ts";
import { startServer } from "../console/server.ts";
import { watchLog } from "../console/watch.ts";
import { parseEndpoint } from "../rules/endpoint.ts";
import type { Endpoint } from "../rules/types.ts";
import { tuneHeap } from "../server/heap.ts";
import { layoutOf } from "../state/folder.ts";
import { announceListener } from "../state/listeners.ts";
import type { SharedState } from "../state/shared.ts";
import { filterOf, logPath } from "./audit/options.ts";
import { type TrustOptions, trustedKeys } from "./audit/verify.ts";
import { userName } from "./controls/approvals.ts";
import { openStateFor } from "./controls/state.ts";
import { UsageError } from "./errors.ts";
import { stateFolder } from "./locations.ts";
import { plain, warn } from "./terminal.ts";

export type ConsoleOptions = TrustOptions & { readonly listen?: string };

interface Attached {
  readonly state: SharedState | undefined;
  close(): Promise<void>;
}

const LOOK_EVERY_MS = 250;

export async function serveConsole(options: ConsoleOptions): Promise<number> {
  const listen = loopbackEndpoint(options.listen ?? "127.0.0.1:0");
  tuneHeap();
  const running = new AbortController();
  try {
    // A wrong --key is told now, not in the page.
    trustedKeys(options);
    const log = watchLog(logPath(options), () => trustedKeys(options), running.signal);
    let attached: Attached | undefined;
    const routes = { ...logRoutes(log, filterOf), ...heldRoutes(() => attached?.state, `${userName()} (console)`) };
    const server = await startServer(listen, routes, printLink);

    const stopped = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
    const hasState = (): boolean => existsSync(layoutOf(stateFolder(options).path).keys);
    if (hasState()) attached = await attach(options, server.endpoint);
    server.offerLink();
    // The proxy may be started after the console, and a state folder is never made for a mere reader.
    const looking = attached
      ? undefined
      : setInterval(async () => {
          if (!hasState()) return;
          clearInterval(looking);
          attached = await attach(options, server.endpoint);
        }, LOOK_EVERY_MS);
    await stopped;
    server.close();
    await attached?.close();
  } catch (error) {
    running.abort();
    throw isUnreadable(error) ? new UsageError(plain(error.message)) : error;
  }
  // A verification under way would keep the process alive.
  return process.exit(0);
}

/** Opens the proxy's state, and announces the console there so that the proxy refuses to dial it. */
async function attach(options: ConsoleOptions, endpoint: Endpoint): Promise<Attached> {
  try {
    const state = await openStateFor(options);
    const withdraw = await announceListener(state, endpoint);
    return { state, close: () => withdraw().then(() => state.close()) };
  } catch (error) {
    // A log must stay readable while the rules are broken or the cluster is down, and the token still guards it.
    warn(`warning: held requests are not shown, and the proxy was not told of this port: ${(error as Error).message}`);
    return { state: undefined, close: async () => {} };
  }
}

function printLink(link: string): void {
  console.log(`postern console at ${link}`);
  console.error("The link works once, within ten minutes. The page can ask for another.");
}

function loopbackEndpoint(written: string): Endpoint {
  const endpoint = parseEndpoint(written);
  if (!endpoint) throw new UsageError("--listen takes HOST:PORT, such as 127.0.0.1:8878");
  const host = endpoint.host === "localhost" ? "127.0.0.1" : endpoint.host;
  if (ipaddr.isValid(host) && ipaddr.parse(host).range() === "loopback") return { ...endpoint, host };
  throw new UsageError("--listen: the console listens only on loopback. From elsewhere, forward its port with ssh -L.");
}
