import { type Caller, type Logins, loadLogins } from "../agents/logins.ts";
import type { Outcome } from "../audit/entries.ts";
import type { AuditLog } from "../audit/writer.ts";
import type { Lineage } from "../credentials/generation.ts";
import { Keyring } from "../credentials/keyring.ts";
import { createNetwork, type Network } from "../egress/network.ts";
import type { Pools } from "../egress/pools.ts";
import type { Endpoint, Snapshot } from "../rules/types.ts";
import type { Redactor } from "../secrets/redact.ts";
import { Secret } from "../secrets/secret.ts";
import type { ReadSecret } from "../secrets/sources.ts";
import type { SharedState } from "../state/shared.ts";
import type { Budget } from "./budget.ts";
import type { OpenExchanges } from "./open.ts";
import type { OpenSender } from "./sender.ts";

/** One snapshot, with all that was read for it. An exchange keeps the one that it began with. */
export interface Setup {
  readonly snapshot: Snapshot;
  readonly logins: Logins;
  readonly keyring: Keyring;
  readonly network: Network;
  /** The URL that hears of held requests. */
  readonly webhook: Secret | undefined;
  /** What an operator should fix, though the rules are in force. */
  readonly warnings: readonly string[];
}

/** What the exchanges of one process share. */
export interface Gateway {
  /** Replaced whole by a reload. */
  setup: Setup;
  readonly log: AuditLog;
  readonly redactor: Redactor;
  readonly pools: Pools;
  readonly open: OpenExchanges;
  readonly budget: Budget;
  readonly state: SharedState;
  /** Answers in place of origins, while a recording is played back. */
  readonly playback: OpenSender | undefined;
  /** Hears of every exchange that ends. */
  observe?: ((caller: Caller | undefined, outcome: Outcome) => void) | undefined;
  /** A fault in Postern itself. The request that met it is refused. */
  onFault(error: unknown): void;
}

export interface Installation {
  readonly tokenKey: Buffer;
  readonly lineage: Lineage;
  listeners(): readonly Endpoint[];
}

export async function createSetup(snapshot: Snapshot, installation: Installation, before?: Setup): Promise<Setup> {
  const network = createNetwork(snapshot, installation.listeners, before?.network);
  const logins = await loadLogins(snapshot, installation.tokenKey, installation.lineage.read);
  const warnings = [...logins.warnings];
  const webhook = await readWebhook(snapshot, installation.lineage.read).catch(
    ({ message }) => void warnings.push(`approvals.webhook: ${message}`),
  );
  // A webhook's secret is in its path, and the log may show where it is.
  const hookPath =
    webhook &&
    typeof snapshot.approvals.webhook?.url !== "string" &&
    new Secret(webhook.reveal().replace(/^\w+:\/\/[^/?]*\/?/, ""));
  const keyring = new Keyring(
    snapshot,
    installation.lineage,
    [...logins.fixedTokens, ...(hookPath ? [hookPath] : [])],
    before?.keyring,
  );
  return { snapshot, logins, keyring, network, webhook, warnings: [...warnings, ...(await keyring.preload())] };
}

async function readWebhook({ approvals }: Snapshot, read: ReadSecret): Promise<Secret | undefined> {
  const url = approvals.webhook?.url;
  return typeof url === "string" ? new Secret(url) : url && read(url);
}
