import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect } from "vitest";
import { startProxy } from "./proxy.ts";
import { run, tempFolder } from "./scratch.ts";

export const SECRET = "the-real-secret-0123456789";

/**
 * An agent's shell: an empty home folder with `files`, and no variables but `PATH`, `HOME` and what `postern env`
 * prints. Its rules admit `origins` with one credential. `sh(program, ...args)` must succeed, and gives its output.
 */
export async function startAgent(origins, { credential = {}, secret = SECRET, agent = {}, files = {} } = {}) {
  const proxy = await startProxy({
    rules: {
      agents: { coder: agent },
      credentials: { key: { type: "bearer", secret: { file: "secret" }, ...credential } },
      rules: origins.map((origin) => origin.rule({ credential: "key" })),
    },
    files: { secret },
  });
  const home = tempFolder(files);
  const env = { HOME: home, ...(await proxy.variables()) };
  const attempt = (program, ...args) => run(program, args, { cwd: home, env });
  async function sh(program, ...args) {
    const { status, stdout, stderr } = await attempt(program, ...args);
    expect(status, `${stdout}\n${stderr}\n${proxy.output}`).toBe(0);
    return stdout.trim();
  }
  return { proxy, home, sh, attempt };
}

/** Each request that the origin saw, as `METHOD path authorization`. */
export function received(origin) {
  return origin.requests.map(({ method, url, headers }) => `${method} ${url} ${headers.authorization}`);
}

/** The first Node on `PATH` with this major version. */
export async function findNode(major) {
  for (const path of process.env.PATH.split(delimiter).map((folder) => join(folder, "node"))) {
    if (existsSync(path) && (await run(path, ["--version"])).stdout.startsWith(`v${major}.`)) return path;
  }
  throw new Error(`no Node ${major} on PATH`);
}
