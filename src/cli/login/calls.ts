import { openAuditLog } from "../../audit/writer.ts";
import { clientCertificate } from "../../credentials/client-certificate.ts";
import type { OwnCall } from "../../credentials/scheme.ts";
import { Pools } from "../../egress/pools.ts";
import { createSetup } from "../../exchange/gateway.ts";
import { ownCalls } from "../../exchange/own-call.ts";
import type { SecretSource, Snapshot } from "../../rules/types.ts";
import { Redactor } from "../../secrets/redact.ts";
import type { Secret } from "../../secrets/secret.ts";
import { readSecret } from "../../secrets/sources.ts";
import type { StateFolder } from "../../state/folder.ts";
import { loadAuditKey, loadFingerprintKey, loadTokenKey } from "../../state/keys.ts";
import { openSharedState } from "../../state/open.ts";
import type { Vault } from "../../state/vault.ts";
import { warn } from "../terminal.ts";

/** Gives `work` the way out that the proxy has for a record's own calls, logged in a chain of this process. */
export async function withOwnCalls<T>(
  snapshot: Snapshot,
  folder: StateFolder,
  vault: Vault,
  credential: string,
  work: (call: OwnCall) => Promise<T>,
): Promise<T> {
  const read = (source: SecretSource): Promise<Secret> => readSecret(source, vault);
  const onError = (error: Error): void => warn(error.message);
  const pair = snapshot.credentials.get(credential)?.clientCert;
  const certificate = pair && clientCertificate(await read(pair.cert), await read(pair.key));
  const fingerprintKey = loadFingerprintKey(folder);
  const state = await openSharedState({ folder, onError });
  const pools = new Pools();
  const log = openAuditLog({
    folder: folder.audit,
    signingKey: loadAuditKey(folder),
    refusalsPerSecond: () => snapshot.limits.refusalsPerSecond,
    onCheckpoint: () => {},
    onError,
  });
  try {
    const lineage = { fingerprintKey, state, read, secretsSeen: 0 };
    const setup = await createSetup(snapshot, { tokenKey: loadTokenKey(folder), lineage, listeners: () => [] });
    const cause = { parent: "login", credential, generation: { id: "login", certificate } };
    return await work(ownCalls({ log, pools, redactor: new Redactor(fingerprintKey) }, setup, cause));
  } finally {
    pools.close();
    await state.close();
    await log.close();
  }
}
