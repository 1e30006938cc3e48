import cluster, { type Worker } from "node:cluster";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { fileURLToPath } from "node:url";
import { createNetwork } from "../egress/network.ts";
import type { Endpoint, SecretSource } from "../rules/types.ts";
import type { Secret } from "../secrets/secret.ts";
import type { ReadSecret } from "../secrets/sources.ts";
import { StateError } from "../state/errors.ts";
import { connectCalls, type Remote } from "./calls.ts";
import type { ProxyOptions } from "./proxy.ts";
import type { Rules, Service } from "./service.ts";
import type { PrimaryCalls, WorkerCalls } from "./worker.ts";

const RESTART_PAUSE_MS = 1000;

/** Runs `count` proxies on one port, and replaces any that dies. */
export async function startWorkers(
  count: number,
  first: Rules,
  options: Omit<ProxyOptions, "snapshot">,
): Promise<Service> {
  const { stateFolder, admin, logger } = options;
  const listen = await settle(options.listen);
  const workers = new Map<Worker, Remote<WorkerCalls>>();
  const serving = new Set<Worker>();
  let rules = first;
  let read = readingOnce(options.read);
  let stopping = false;
  // Each worker accepts for itself. Handed out by the primary, a connection on its way to one that died would hang.
  cluster.schedulingPolicy = cluster.SCHED_NONE;
  cluster.setupPrimary({
    exec: fileURLToPath(new URL("./worker.js", import.meta.url)),
    args: [],
    serialization: "advanced",
  });

  function fork(slot: number): Promise<void> {
    const worker = cluster.fork().on("error", (error) => logger.error({ error: error.message }, "a worker failed"));
    return new Promise((resolve, reject) => {
      const handlers: PrimaryCalls = {
        assignment() {
          // Only from here on must it hear of reloads: it starts with the rules of this moment.
          workers.set(worker, call);
          return { worker: slot, rules: { path: rules.path, text: rules.text }, stateFolder, listen, admin };
        },
        started(failure): void {
          if (failure === undefined) serving.add(worker);
          else worker.process.kill("SIGKILL");
          if (failure === undefined) resolve();
          else reject(new StateError(failure));
        },
        secret: (source) => read(source).then((secret) => ({ value: secret.reveal(), expires: secret.expires })),
      };
      const call = connectCalls<WorkerCalls>(worker, handlers);
      worker.once("exit", (status, signal) => {
        const served = serving.delete(worker);
        workers.delete(worker);
        reject(new StateError("a worker died as it started"));
        if (stopping) return;
        logger.error({ worker: slot, status, signal }, "a worker died, and is being replaced");
        const replace = (): unknown =>
          stopping || fork(slot).catch(({ message }) => logger.error({ error: message }, "a worker did not start"));
        setTimeout(replace, served ? 0 : RESTART_PAUSE_MS);
      });
    });
  }

  /** A worker that dies meanwhile is left out. */
  async function callAll<T>(ask: (call: Remote<WorkerCalls>) => Promise<T>): Promise<T[]> {
    const answers = [...workers].map(([worker, call]) =>
      ask(call).then(
        (answer) => [answer],
        (error: unknown) => (worker.isConnected() && serving.has(worker) ? Promise.reject(error) : []),
      ),
    );
    return (await Promise.all(answers)).flat(1) as T[];
  }

  await Promise.all(Array.from({ length: count }, (_, slot) => fork(slot + 1))).catch((error: unknown) => {
    stopping = true;
    for (const worker of Object.values(cluster.workers ?? {})) worker?.process.kill("SIGKILL");
    throw error;
  });

  return {
    endpoint: listen,
    async apply(next): Promise<void> {
      // What a worker would refuse is refused here, before a later one could be started with it.
      createNetwork(next.snapshot, () => []);
      [rules, read] = [next, readingOnce(options.read)];
      await callAll((call) => call("apply", { path: next.path, text: next.text }));
    },
    async obstacle(): Promise<string | undefined> {
      if (stopping) return "draining";
      if (serving.size === 0) return "no worker is running";
      return (await callAll((call) => call("obstacle"))).find(Boolean);
    },
    metrics: async () => (await callAll((call) => call("metrics"))).flat(),
    async stop(): Promise<void> {
      stopping = true;
      await callAll((call) => call("stop"));
    },
    hurry: () => void callAll((call) => call("hurry")).catch(() => {}),
  };
}

/** Finds out now whether the address can be used, and fixes port 0, which must outlast every worker. */
async function settle(at: Endpoint): Promise<Endpoint> {
  const probe = createServer((socket) => socket.destroy());
  await once(probe.listen(at), "listening");
  const { address, port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return { host: address, port };
}

/** A command may print another token each time, and workers with different ones would not share a jar. */
function readingOnce(read: ReadSecret): ReadSecret {
  const known = new Map<string, { readonly reading: Promise<Secret>; expires?: number | undefined }>();
  return (source: SecretSource) => {
    const key = JSON.stringify(source);
    const earlier = known.get(key);
    if (earlier && (earlier.expires === undefined || earlier.expires > Date.now())) return earlier.reading;
    const entry: { readonly reading: Promise<Secret>; expires?: number | undefined } = { reading: read(source) };
    known.set(key, entry);
    entry.reading.then(
      ({ expires }) => Object.assign(entry, { expires }),
      () => known.delete(key),
    );
    return entry.reading;
  };
}
