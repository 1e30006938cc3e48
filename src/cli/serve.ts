import { availableParallelism } from "node:os";
import { formatEndpoint, parseEndpoint } from "../rules/endpoint.ts";
import type { Endpoint } from "../rules/types.ts";
import { readSecret } from "../secrets/sources.ts";
import { createOperationalLog } from "../server/operational-log.ts";
import type { ProxyOptions } from "../server/proxy.ts";
import { openRulesFile } from "../server/rules-file.ts";
import type { Rules, Service } from "../server/service.ts";
import { openVault } from "../state/vault.ts";
import { UsageError } from "./errors.ts";
import { firstRequest } from "./first-request.ts";
import { type LocationOptions, rulesFile, stateFolder } from "./locations.ts";
import { passphraseFromTerminal } from "./secret/prompt.ts";

const MOST_WORKERS = 256;

export interface ServeOptions extends LocationOptions {
  readonly listen?: string;
  readonly workers?: string;
  readonly playback?: string;
  readonly key?: string[];
}

type Wiring = Omit<ProxyOptions, "snapshot">;

export async function serve(options: ServeOptions): Promise<number> {
  const [listen, workers] = [listenOf(options), workersOf(options)];
  const logger = createOperationalLog();
  const state = stateFolder(options).path;
  const vault = openVault(state, passphraseFromTerminal());

  // Signals that come while the proxy starts are kept for it.
  let service: Service | undefined;
  let reload: (() => void) | undefined;
  let [stops, reloadAsked] = [0, false];
  const stopped = new Promise<void>((stop) => {
    for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => (++stops > 1 ? service?.hurry() : stop()));
  });
  process.on("SIGHUP", () => {
    reloadAsked = true;
    reload?.();
  });

  const file = openRulesFile(rulesFile(options).path, vault, logger);
  const { snapshot } = file.first;
  try {
    const admin =
      snapshot.admin && (await (await import("../server/admin.ts")).startAdmin(snapshot.admin, () => service));
    if (admin) logger.info({ url: `http://${formatEndpoint(admin)}` }, "admin listening");
    const read: Wiring["read"] = (source) => readSecret(source, vault);
    service = await start(options, workers, file.first, {
      stateFolder: state,
      listen: listen ?? snapshot.listen,
      admin,
      read,
      logger,
    });
  } catch (error) {
    const { syscall, message } = error as NodeJS.ErrnoException;
    if (syscall !== "listen" && syscall !== "getaddrinfo") throw error;
    throw new UsageError(`cannot listen (${message}). Choose another address.`);
  }
  reload = file.follow(service);
  if (reloadAsked) reload();
  console.log(`postern listening on http://${formatEndpoint(service.endpoint)}`);
  if (process.stdout.isTTY || process.env.npm_lifecycle_event === "start") {
    console.log(firstRequest(options, snapshot, service.endpoint));
  }

  await stopped;
  logger.info("draining; a second signal stops at once");
  await service.stop();
  // A lookup or a secret's command that nobody waits for any more would keep the process alive.
  return process.exit(0);
}

async function start(options: ServeOptions, workers: number, rules: Rules, wiring: Wiring): Promise<Service> {
  if (workers > 1) return (await import("../server/workers.ts")).startWorkers(workers, rules, wiring);
  const { startProxy } = await import("../server/proxy.ts");
  if (options.playback === undefined) return startProxy({ ...wiring, snapshot: rules.snapshot });
  const { openSender, exchanges } = await (await import("./playback.ts")).openPlayback(options.playback, options);
  wiring.logger.info({ exchanges }, "playing a recording back");
  const read = (): Promise<never> => Promise.reject(new Error("is not read during playback"));
  return startProxy({ ...wiring, snapshot: rules.snapshot, read, playback: openSender });
}

function listenOf({ listen }: ServeOptions): Endpoint | undefined {
  const endpoint = listen === undefined ? undefined : parseEndpoint(listen);
  if (listen !== undefined && !endpoint) throw new UsageError("--listen takes HOST:PORT, such as 127.0.0.1:8877");
  return endpoint;
}

function workersOf({ workers = "1", playback }: ServeOptions): number {
  const count = workers === "auto" ? availableParallelism() : Number(workers);
  if (!Number.isInteger(count) || count < 1 || count > MOST_WORKERS) {
    throw new UsageError(`--workers takes a whole number from 1 to ${MOST_WORKERS}, or auto`);
  }
  if (count > 1 && playback !== undefined)
    throw new UsageError("--playback keeps its order in one process: leave out --workers");
  return count;
}
