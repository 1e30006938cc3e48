import { chmodSync, mkdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { orStateError, StateError } from "./errors.ts";
import { createOnce } from "./files.ts";

/** Absolute paths. */
export interface StateFolder {
  readonly path: string;
  /** Public only: this is what a container gets. */
  readonly certs: string;
  readonly keys: string;
  readonly audit: string;
}

const LAYOUT_VERSION = "1";

/** Where the parts of a state folder are, whether or not it exists. */
export function layoutOf(path: string): StateFolder {
  const root = resolve(path);
  return { path: root, certs: join(root, "certs"), keys: join(root, "keys"), audit: join(root, "audit") };
}

/** Creates what is missing of the folder. Keys and certificates are made by whoever first loads them. */
export function openStateFolder(path: string): StateFolder {
  const folder = layoutOf(path);
  orStateError(`cannot use ${folder.path} as the state folder; choose another with --state`, () => {
    mkdirSync(folder.path, { recursive: true, mode: 0o755 });
    ensureFolder(folder.certs, 0o755);
    ensureFolder(folder.keys, 0o700);
    ensureFolder(folder.audit, 0o700);
  });
  const versionFile = join(folder.keys, "version");
  // Keys on a read-only mount may come without it.
  const version = unlessReadOnly(() => createOnce(versionFile, () => `${LAYOUT_VERSION}\n`)) ?? LAYOUT_VERSION;
  if (version.trim() !== LAYOUT_VERSION) {
    throw new StateError(
      `${versionFile} does not say ${LAYOUT_VERSION}, the only layout that this Postern reads; upgrade Postern, or choose another folder with --state`,
    );
  }
  return folder;
}

export function ensureFolder(path: string, mode: number): void {
  mkdirSync(path, { recursive: true, mode });
  // The mode of a read-only mount is for whoever mounted it to choose.
  if ((statSync(path).mode & 0o777) !== mode) unlessReadOnly(() => chmodSync(path, mode));
}

function unlessReadOnly<T>(write: () => T): T | undefined {
  try {
    return write();
  } catch (error) {
    const { code } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    if (code !== "EROFS") throw error;
    return undefined;
  }
}
