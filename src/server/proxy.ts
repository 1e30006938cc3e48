import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { openAuditLog } from "../audit/writer.ts";
import { followAuthority } from "../ca/follow.ts";
import { Pools } from "../egress/pools.ts";
import { Budget } from "../exchange/budget.ts";
import { createSetup, type Gateway, type Installation, type Setup } from "../exchange/gateway.ts";
import { OpenExchanges, SWEEP_MS } from "../exchange/open.ts";
import { openLiveSender } from "../exchange/sender.ts";
import { listen } from "../ingress/listener.ts";
import { formatEndpoint } from "../rules/endpoint.ts";
import { loadRules } from "../rules/load.ts";
import { Refused } from "../rules/refusal.ts";
import type { Endpoint, Snapshot } from "../rules/types.ts";
import { Redactor } from "../secrets/redact.ts";
import { readSecret } from "../secrets/sources.ts";
import { openStateFolder } from "../state/folder.ts";
import { loadAuditKey, loadFingerprintKey, loadTokenKey } from "../state/keys.ts";
import { openSharedState } from "../state/open.ts";
import { type AskPassphrase, openVault, type Vault } from "../state/vault.ts";
import { watchFiles } from "./watch.ts";

const DRAIN_MS = 25_000;
const FLUSH_MS = 2000;

export interface ProxyOptions {
  readonly rulesFile: string;
  readonly stateFolder: string;
  /** Overrides `listen` in the rules. */
  readonly listen: Endpoint | undefined;
  readonly logger: Logger;
  readonly askPassphrase: AskPassphrase;
}

export interface RunningProxy {
  readonly endpoint: Endpoint;
  readonly snapshot: Snapshot;
  reload(): Promise<void>;
  /** Lets open exchanges finish, until `hurry` says otherwise or their time is up. */
  stop(hurry: () => boolean): Promise<void>;
}

/** Wires the parts into one running proxy. */
export async function startProxy({
  rulesFile,
  stateFolder,
  listen: listenAt,
  logger,
  askPassphrase,
}: ProxyOptions): Promise<RunningProxy> {
  const snapshot = loadRules(rulesFile);
  const folder = openStateFolder(stateFolder);
  const leafFor = followAuthority(folder, logger);
  const vault = openVault(folder.path, askPassphrase);
  const onError = (error: Error): void => logger.error({ error: error.message }, "the shared state is unavailable");
  const state = await openSharedState({ folder, onError });
  const listeners: Endpoint[] = [];
  const installation: Installation = {
    tokenKey: loadTokenKey(folder),
    lineage: {
      fingerprintKey: loadFingerprintKey(folder),
      state,
      read: (source) => readSecret(source, vault),
      secretsSeen: 0,
    },
    listeners: () => listeners,
  };

  let reloading = Promise.resolve();
  const watcher = watchFiles(reload);
  async function setUp(next: Snapshot, before?: Setup): Promise<Setup> {
    watcher.watch([rulesFile, ...filesOf(next, vault)]);
    const setup = await createSetup(next, installation, before);
    for (const warning of setup.warnings) logger.warn(warning);
    return setup;
  }
  function reload(): Promise<void> {
    reloading = reloading.then(async () => {
      try {
        const next = loadRules(rulesFile);
        gateway.setup = await setUp(next, gateway.setup);
        const moved = !listenAt && formatEndpoint(next.listen) !== formatEndpoint(snapshot.listen);
        if (moved) logger.warn("a change to listen takes effect at the next start");
        logger.info({ rules: next.hash }, "rules reloaded");
      } catch (error) {
        logger.error({ error: (error as Error).message }, "rules not reloaded");
      }
    });
    return reloading;
  }

  const gateway: Gateway = {
    setup: await setUp(snapshot),
    log: openAuditLog({
      folder: folder.audit,
      signingKey: loadAuditKey(folder),
      refusalsPerSecond: () => gateway.setup.snapshot.limits.refusalsPerSecond,
      onCheckpoint: (checkpoint) => logger.info(checkpoint, "audit checkpoint"),
      onError: (error) => logger.error({ error: error.message }, "the audit log cannot be written"),
    }),
    redactor: new Redactor(installation.lineage.fingerprintKey),
    pools: new Pools(),
    open: new OpenExchanges(),
    budget: new Budget(),
    openSender: openLiveSender,
    onFault(error): void {
      const text = error instanceof Error ? (error.stack ?? error.message) : String(error);
      logger.error({ error: gateway.redactor.text(text, [gateway.setup.keyring.allSecrets()]) }, "internal error");
    },
  };

  const listener = await listen(gateway, leafFor, listenAt ?? snapshot.listen).catch(async (error: unknown) => {
    watcher.close();
    await gateway.log.close();
    throw error;
  });
  listeners.push(listener.endpoint);
  const sweeper = setInterval(() => gateway.open.sweep(gateway.setup.snapshot), SWEEP_MS);

  return {
    endpoint: listener.endpoint,
    snapshot,
    reload,
    async stop(hurry): Promise<void> {
      watcher.close();
      listener.drain();
      const deadline = performance.now() + DRAIN_MS;
      while (gateway.open.size > 0 && performance.now() < deadline && !hurry()) await sleep(20);
      gateway.open.cancelAll(new Refused("overloaded", "Postern is shutting down."));
      await sleep(0);
      await listener.close(FLUSH_MS);
      clearInterval(sweeper);
      gateway.pools.close();
      await state.close();
      await gateway.log.close();
    },
  };
}

/** The files, beside the rules, whose change calls for a reload. */
function filesOf({ agents, credentials, upstream }: Snapshot, vault: Vault): string[] {
  const tokens = [...agents.values()].flatMap(({ token }) => token ?? []);
  const sources = [...tokens, ...[...credentials.values()].flatMap(({ sources }) => sources)];
  return [
    ...upstream.ca,
    ...sources.flatMap((source) =>
      "file" in source ? source.file : "vault" in source ? vault.pathOf(source.vault) : [],
    ),
  ];
}
