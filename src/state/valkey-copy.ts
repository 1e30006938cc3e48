import { existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { orStateError } from "./errors.ts";
import { replacePrivate } from "./files.ts";
import { ensureFolder } from "./folder.ts";
import type { Mirror } from "./mirror.ts";
import type { Position } from "./valkey-script.ts";

// Each host keeps the durable entries on its own disk. Without that, a server that lost its data while no Postern was
// running would bring revoked sessions back to life.

const VERSION = 1;

/** Loads the copy into the mirror, and gives the position at which it was made. */
export function loadCopy(path: string, mirror: Mirror): Position | undefined {
  if (!existsSync(path)) return undefined;
  return orStateError(`cannot read ${path}; if the cluster's server has kept its data, delete the file`, () => {
    const { version, position, snapshot } = JSON.parse(readFileSync(path, "utf8"));
    if (version !== VERSION) throw new Error("it is in a format that this Postern does not read");
    try {
      mirror.load(snapshot);
    } catch (error) {
      // As a plain error, it is given the name of the file.
      throw new Error((error as Error).message);
    }
    return position;
  });
}

export function saveCopy(path: string, mirror: Mirror, position: Position): void {
  const snapshot = mirror.snapshot(mirror.tables.list().filter(({ durable }) => durable));
  orStateError(`cannot write ${path}`, () => {
    ensureFolder(dirname(path), 0o700);
    replacePrivate(path, Buffer.from(`${JSON.stringify({ version: VERSION, position, snapshot })}\n`));
  });
}
