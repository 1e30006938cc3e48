import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Secret } from "../secrets/secret.ts";
import { createCipher } from "./cipher.ts";
import type { StateFolder } from "./folder.ts";
import { FolderLog } from "./folder-log.ts";
import { loadFingerprintKey } from "./keys.ts";
import { Mirror } from "./mirror.ts";
import { replicaOf } from "./replica.ts";
import type { SharedState } from "./shared.ts";

export interface StateOptions {
  readonly folder: StateFolder;
  /** Of Valkey or Redis. Without it, the state is shared by the processes on `folder`. */
  readonly url?: Secret | undefined;
  /** A command may have been given the wrong keys, so it leaves an empty server for a proxy to start on. */
  readonly visiting?: boolean;
  /** Hears of each outage once, and of what a watcher throws. */
  readonly onError: (error: Error) => void;
}

/** A server that cannot be reached does not stop it from opening: `current()` fails until the server is back. */
export async function openSharedState({ folder, url, onError, visiting }: StateOptions): Promise<SharedState> {
  const mirror = new Mirror(createCipher(loadFingerprintKey(folder)), onError);
  const [path, copy] = [join(folder.path, "state"), clusterCopyIn(folder.path)];
  if (!url) return replicaOf(mirror, new FolderLog(path, mirror, onError));
  // A host that joins a cluster brings what it knew, or joining would undo its revocations.
  if (existsSync(path) && !existsSync(copy)) await new FolderLog(path, mirror, onError).close();
  const { ValkeyLog } = await import("./valkey-log.ts");
  const log = new ValkeyLog(copy, mirror, onError, !visiting || existsSync(copy));
  await log.start(url);
  return replicaOf(mirror, log);
}

/** Where a host of a cluster keeps its copy of the durable entries. */
export function clusterCopyIn(stateFolder: string): string {
  return join(stateFolder, "state", "cluster.json");
}

/** Whether the folder has shared state of its own, and has never been in a cluster. */
export function standsAlone(stateFolder: string): boolean {
  return existsSync(join(stateFolder, "state")) && !existsSync(clusterCopyIn(stateFolder));
}
