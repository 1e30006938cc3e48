import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { watchRevocations } from "../agents/revocations.ts";
import { openAuditLog } from "../audit/writer.ts";
import { followAuthority } from "../ca/follow.ts";
import { Pools } from "../egress/pools.ts";
import { Budget } from "../exchange/budget.ts";
import { createSetup, type Gateway, type Installation, type Setup } from "../exchange/gateway.ts";
import { OpenExchanges, SWEEP_MS } from "../exchange/open.ts";
import { ownCallsUnderWay } from "../exchange/own-call.ts";
import type { OpenSender } from "../exchange/sender.ts";
import { listen } from "../ingress/listener.ts";
import { Refused } from "../rules/refusal.ts";
import type { Endpoint, Snapshot } from "../rules/types.ts";
import { Redactor } from "../secrets/redact.ts";
import type { ReadSecret } from "../secrets/sources.ts";
import { StateError } from "../state/errors.ts";
import { openStateFolder } from "../state/folder.ts";
import { loadAuditKey, loadFingerprintKey, loadTokenKey } from "../state/keys.ts";
import { announcedListeners } from "../state/listeners.ts";
import { tuneCompiler } from "./compiler.ts";
import { tuneHeap } from "./heap.ts";
import { loadAhead } from "./load-ahead.ts";
import { openWatchedState } from "./outages.ts";
import type { Service } from "./service.ts";

const DRAIN_MS = 25_000;
const FLUSH_MS = 2000;

export interface ProxyOptions {
  readonly snapshot: Snapshot;
  readonly stateFolder: string;
  readonly listen: Endpoint;
  /** Where the admin listener is, if there is one: metrics are kept only for it. */
  readonly admin: Endpoint | undefined;
  readonly read: ReadSecret;
  readonly logger: Logger;
  /** In place of the state folder's, for a proxy that is to take no token but its own. */
  readonly tokenKey?: Buffer;
  /** This process's number among several. */
  readonly worker?: number;
  /** Answers in place of origins. Nothing is then dialled, not even the cluster's server. */
  readonly playback?: OpenSender | undefined;
}

/** Wires the parts into one proxy in this process. */
export async function startProxy(options: ProxyOptions): Promise<Service> {
  const { snapshot, read, logger, playback } = options;
  tuneHeap();
  const folder = openStateFolder(options.stateFolder);
  const leafFor = followAuthority(folder, logger);
  const fingerprintKey = loadFingerprintKey(folder);
  const cluster = playback ? undefined : snapshot.cluster;
  const url =
    cluster &&
    (await read(cluster.url).catch(({ message }) => Promise.reject(new StateError(`cluster.url: ${message}`))));
  const state = await openWatchedState(folder, url, logger);
  const listeners = options.admin ? [options.admin] : [];
  const installation: Installation = {
    tokenKey: options.tokenKey ?? loadTokenKey(folder),
    lineage: { fingerprintKey, state, read, secretsSeen: 0 },
    listeners: () => [...listeners, ...announcedListeners(state)],
  };
  async function setUp(next: Snapshot, before?: Setup): Promise<Setup> {
    const setup = await createSetup(next, installation, before);
    if (!playback && (options.worker ?? 1) === 1) for (const warning of setup.warnings) logger.warn(warning);
    return setup;
  }

  let inForce = snapshot;
  const gateway: Gateway = {
    setup: await setUp(snapshot),
    log: openAuditLog({
      folder: folder.audit,
      signingKey: loadAuditKey(folder),
      refusalsPerSecond: () => inForce.limits.refusalsPerSecond,
      settings: () => inForce.audit,
      onCheckpoint: ({ time: _, ...checkpoint }) => logger.info(checkpoint, "audit checkpoint"),
      onError: ({ message }) => logger.error({ error: message }, "the audit log cannot be written"),
    }),
    state,
    redactor: new Redactor(fingerprintKey),
    pools: new Pools(),
    open: new OpenExchanges(),
    budget: new Budget(),
    playback,
    onFault(error): void {
      const text = error instanceof Error ? (error.stack ?? error.message) : String(error);
      logger.error({ error: gateway.redactor.text(text, [gateway.setup.keyring.allSecrets()]) }, "internal error");
    },
  };
  const meter = options.admin && (await import("./metrics.ts")).createMeter(gateway, options.worker);
  gateway.observe = meter?.observe;

  const listener = await listen(gateway, leafFor, options.listen).catch(async (error: unknown) => {
    await Promise.all([gateway.log.close(), state.close()]);
    throw error;
  });
  listeners.push(listener.endpoint);
  const sweep = (): void => gateway.open.sweep();
  const sweeper = setInterval(sweep, SWEEP_MS);
  watchRevocations(state, sweep);
  // Only now, or it would spend its effort on code that runs once.
  const loaded = loadAhead(snapshot).then(tuneCompiler, gateway.onFault);
  let drainUntil: number | undefined;

  return {
    endpoint: listener.endpoint,
    async apply(rules): Promise<void> {
      await loadAhead(rules.snapshot);
      gateway.setup = await setUp(rules.snapshot, gateway.setup);
      inForce = rules.snapshot;
    },
    async obstacle(): Promise<string | undefined> {
      await loaded;
      if (drainUntil !== undefined) return "draining";
      return gateway.log.writable() ? undefined : "the audit log cannot be written";
    },
    metrics: async () => (await meter?.read()) ?? [],
    async stop(): Promise<void> {
      drainUntil ??= performance.now() + DRAIN_MS;
      listener.drain();
      while (gateway.open.size + ownCallsUnderWay() > 0 && performance.now() < drainUntil) await sleep(20);
      gateway.open.cancelAll(new Refused("overloaded", "Postern is shutting down."));
      await sleep(0);
      await listener.close(FLUSH_MS);
      clearInterval(sweeper);
      gateway.pools.close();
      await Promise.all([gateway.log.close(), state.close()]);
    },
    hurry(): void {
      drainUntil = 0;
    },
  };
}
