import { execFile } from "node:child_process";
import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { SecretSource } from "../rules/types.ts";
import { Secret } from "./secret.ts";

const MAX_SECRET_BYTES = 64 * 1024;
const COMMAND_TIMEOUT_SECONDS = 30;

/** Reads a secret. An error names the source and never shows what it held. */
export async function readSecret(source: SecretSource): Promise<Secret> {
  try {
    const value = (await readText(source)).replace(/[\r\n]+$/, "");
    if (value.trim() === "") throw new Error("is empty");
    return new Secret(value);
  } catch (error) {
    throw new Error(`${describeSource(source)} ${(error as Error).message}`);
  }
}

export function describeSource(source: SecretSource): string {
  if ("env" in source) return `the variable ${source.env}`;
  return "file" in source ? `the file ${source.file}` : `the command ${source.command[0]}`;
}

async function readText(source: SecretSource): Promise<string> {
  if ("env" in source) {
    const value = process.env[source.env];
    if (value === undefined) throw new Error("is not set");
    return value;
  }
  const bytes = await ("file" in source ? readFile(source.file) : run(source.command, source.cwd));
  if (bytes.length > MAX_SECRET_BYTES) throw new Error("holds more than 64 KiB");
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("is not UTF-8 text");
  }
}

function readFile(path: string): Promise<Buffer> {
  return buffer(createReadStream(path, { end: MAX_SECRET_BYTES })).catch((error: NodeJS.ErrnoException) => {
    throw new Error(error.code === "ENOENT" ? "does not exist" : `cannot be read (${error.code})`);
  });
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
