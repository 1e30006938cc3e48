import { randomUUID } from "node:crypto";
import {
  chmodSync,
  closeSync,
  existsSync,
  fsyncSync,
  linkSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { orStateError } from "./errors.ts";

/**
 * Reads a private file, first creating it from `make` if there is none. Commands that race all read the winner's
 * content, and one that is killed leaves the file whole or absent.
 */
export function createOnce(path: string, make: () => string): string {
  if (!existsSync(path)) orStateError(`cannot create ${path}`, () => writeWhole(path, make(), 0o600, linkUnlessTaken));
  return orStateError(`cannot read ${path}`, () => readFileSync(path, "utf8"));
}

/** Makes a public file hold `content`. One that already does is not touched, so it may be on a read-only mount. */
export function publish(path: string, content: string | Buffer): void {
  orStateError(`cannot write ${path}`, () => {
    if (existsSync(path) && readFileSync(path).equals(Buffer.from(content))) return;
    writeWhole(path, content, 0o644, renameSync);
  });
}

/** Replaces a private file in one step, and has it on disk before it returns. */
export function replacePrivate(path: string, content: Buffer): void {
  orStateError(`cannot write ${path}`, () => writeWhole(path, content, 0o600, renameSync));
}

function writeWhole(path: string, content: string | Buffer, mode: number, place: typeof renameSync): void {
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    writeFileSync(draft, content, { flag: "wx", mode, flush: true });
    // The umask must not hide a public file from a container's user.
    chmodSync(draft, mode);
    place(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
  const folder = openSync(dirname(path), "r");
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}

// Unlike a rename, a link never replaces a file.
const linkUnlessTaken: typeof linkSync = (draft, path) => {
  try {
    linkSync(draft, path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
};
