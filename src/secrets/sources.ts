import { isUtf8 } from "node:buffer";
import { execFile } from "node:child_process";
import { createReadStream, readFileSync, statSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { SecretSource } from "../rules/types.ts";
import { PLACEHOLDER, Secret } from "./secret.ts";

const MAX_SECRET_BYTES = 64 * 1024;
const COMMAND_TIMEOUT_SECONDS = 30;

export type ReadSecret = (source: SecretSource) => Promise<Secret>;

/** What a secret's source needs of the vault. */
export interface VaultReader {
  get(name: string): Promise<Secret>;
}

/** Reads a secret. An error names the source and never shows what it held. */
export async function readSecret(source: SecretSource, vault: VaultReader): Promise<Secret> {
  try {
    if ("vault" in source) return await vault.get(source.vault);
    if ("env" in source) return secretOf(readVariable(source.env));
    if ("file" in source) return secretOf(await readFile(source.file));
    return secretOf(await run(source.command, source.cwd), source.ttl);
  } catch (error) {
    throw new Error(`${describeSource(source)} ${(error as Error).message}`);
  }
}

export function describeSource(source: SecretSource): string {
  if ("env" in source) return `the variable ${source.env}`;
  if ("vault" in source) return `the vault's entry ${source.vault}`;
  return "file" in source ? `the file ${source.file}` : `the command ${source.command[0]}`;
}

/** The secret in some bytes, less a byte order mark and white space at the end. An error reads on from the source's name. */
export function secretOf(bytes: Buffer, ttl?: number): Secret {
  if (bytes.length > MAX_SECRET_BYTES) throw new Error("holds more than 64 KiB");
  if (!isUtf8(bytes)) throw new Error("is not UTF-8 text");
  const value = new TextDecoder().decode(bytes).trimEnd();
  if (value === "") throw new Error("is empty");
  if (value === PLACEHOLDER) throw new Error('holds the placeholder that "postern env" gives agents');
  return new Secret(value, ttl && Date.now() + ttl);
}

function readVariable(name: string): Buffer {
  const value = process.env[name];
  if (value === undefined) throw new Error("is not set");
  return Buffer.from(value);
}

async function readFile(path: string): Promise<Buffer> {
  try {
    // Each reload reads them all, and a stream costs many times more. A pipe or a device may block, or never end.
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= MAX_SECRET_BYTES) return readFileSync(path);
    return await buffer(createReadStream(path, { end: MAX_SECRET_BYTES }));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new Error(code === "ENOENT" ? "does not exist" : `cannot be read (${code})`);
  }
}

function run([program, ...words]: readonly [string, ...string[]], cwd: string): Promise<Buffer> {
  const timeout = COMMAND_TIMEOUT_SECONDS * 1000;
  return new Promise((resolve, reject) => {
    const options = { cwd, timeout, killSignal: "SIGKILL", maxBuffer: MAX_SECRET_BYTES, encoding: "buffer" } as const;
    // The error's own message quotes the arguments and stderr, and either may hold a secret.
    const child = execFile(program, words, options, (error, stdout) => {
      if (!error) resolve(stdout);
      else if (error.code === "ENOENT") reject(new Error("was not found"));
      else if (error.code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") reject(new Error("printed more than 64 KiB"));
      else if (error.killed) reject(new Error(`did not finish in ${COMMAND_TIMEOUT_SECONDS} s`));
      else reject(new Error(`failed with ${error.signal ?? `status ${error.code}`}`));
    });
    child.stdin?.end();
  });
}
