import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { afterAll, onTestFinished, vi } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const MAIN = join(ROOT, "dist/cli/main.js");

const leftovers = [];
afterAll(async () => {
  for (const close of leftovers.reverse()) await close();
});

/** Calls `close` when the running test ends or, outside a test, when the file does. */
export function cleanUp(close) {
  try {
    onTestFinished(async () => void (await close()));
  } catch {
    leftovers.push(close);
  }
}

/** A temporary folder that holds `files`, by relative path. */
export function tempFolder(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), "postern-"));
  cleanUp(() => rmSync(folder, { recursive: true, force: true }));
  writeFiles(folder, files);
  return folder;
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: 0o600 });
  }
}

/** Starts a program that inherits only `PATH`. */
export function launch(program, args, { env = {}, cwd = undefined } = {}) {
  const child = spawn(program, args, { cwd, env: { PATH: process.env.PATH, ...env } });
  cleanUp(() => stop(child));
  return child;
}

export async function stop(child, signal = "SIGKILL") {
  if (child.kill(signal)) await once(child, "exit");
  return child.exitCode;
}

/** Runs a program to its end: `{ status, stdout, stderr }`. */
export async function run(program, args, options = {}) {
  const child = launch(program, args, options);
  // A program may end without reading its input.
  child.stdin.on("error", () => {}).end(options.input);
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { status, stdout, stderr };
}

/** Runs the built `postern`. */
export function postern(args, options = {}) {
  return run(process.execPath, [MAIN, ...args], options);
}

/** Waits until `check` gives something truthy, and gives that. */
export function until(check, timeout = 20_000) {
  return vi.waitUntil(check, { timeout, interval: 10 });
}

export function jsonLines(lines) {
  return lines
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}
