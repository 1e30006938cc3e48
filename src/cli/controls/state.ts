import { existsSync } from "node:fs";
import { RulesError } from "../../rules/errors.ts";
import { loadRules } from "../../rules/load.ts";
import { Refused } from "../../rules/refusal.ts";
import type { Snapshot } from "../../rules/types.ts";
import { readSecret } from "../../secrets/sources.ts";
import { StateError, StateUnavailable } from "../../state/errors.ts";
import { layoutOf, openStateFolder } from "../../state/folder.ts";
import { clusterCopyIn, openSharedState, standsAlone } from "../../state/open.ts";
import type { SharedState } from "../../state/shared.ts";
import { openVault } from "../../state/vault.ts";
import { type LocationOptions, rulesFile, stateFolder } from "../locations.ts";
import { passphraseFromTerminal } from "../secret/prompt.ts";
import { warn } from "../terminal.ts";

type Work<T> = (state: SharedState, snapshot: Snapshot | undefined) => Promise<T>;

/** Opens the state that a proxy with these rules and this folder uses, and makes it current. The caller closes it. */
export function openStateFor(options: LocationOptions): Promise<SharedState> {
  return openUnder(rulesIfAny(options), options);
}

async function openUnder(snapshot: Snapshot | undefined, options: LocationOptions): Promise<SharedState> {
  const vault = openVault(stateFolder(options).path, passphraseFromTerminal());
  const source = snapshot?.cluster?.url;
  const url =
    source &&
    (await readSecret(source, vault).catch((error: Error) => {
      throw new StateError(`cannot read cluster.url: ${error.message}`);
    }));
  const folder = openStateFolder(stateFolder(options).path);
  // An outage reaches the command as the error of whatever it tries.
  const onError = (error: Error): void => (error instanceof StateUnavailable ? undefined : warn(error.message));
  const state = await openSharedState({ folder, url, onError, visiting: true });
  try {
    await state.current();
    return state;
  } catch (error) {
    await state.close();
    throw error;
  }
}

/** Runs a command on the state of a proxy that exists: on a mistyped folder it would succeed and change nothing. */
export async function withState<T>(options: LocationOptions, work: Work<T>): Promise<T> {
  let snapshot: Snapshot | undefined;
  try {
    snapshot = rulesIfAny(options);
  } catch (error) {
    const { path } = stateFolder(options);
    if (!(error instanceof RulesError) || !standsAlone(path)) throw error;
    // A typo made during an incident must not stop a revocation. It is no success, though: it may hide a cluster.
    await workUnder(undefined, options, work);
    warn(`That holds only for the proxies on ${path}, because the rules could not be read:`);
    throw error;
  }
  return workUnder(snapshot, options, work);
}

async function workUnder<T>(snapshot: Snapshot | undefined, options: LocationOptions, work: Work<T>): Promise<T> {
  const { path, keys } = layoutOf(stateFolder(options).path);
  if (!existsSync(keys)) throw new StateError(`${path} is not a state folder; give --state the proxy's own`);
  if (!snapshot && existsSync(clusterCopyIn(path))) {
    throw new StateError(`${path} belongs to a cluster; give --rules the file that names it`);
  }
  const state = await openUnder(snapshot, options);
  try {
    return await work(state, snapshot);
  } catch (error) {
    throw error instanceof Refused ? new StateError(error.message) : error;
  } finally {
    await state.close();
  }
}

/** Only the default file may be absent. One that is invalid or misnamed might have named a cluster. */
function rulesIfAny(options: LocationOptions): Snapshot | undefined {
  const { path, from } = rulesFile(options);
  return from === "--rules" || from === "POSTERN_RULES" || existsSync(path) ? loadRules(path) : undefined;
}
