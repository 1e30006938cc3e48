import { once } from "node:events";
import { join } from "node:path";
import { expect } from "vitest";
import { trial } from "../../soak/trial.ts";
import { launch, ROOT, run } from "../../support/index.ts";

const { SOAK_INSIDE, SOAK_SCALE, SOAK_SEED } = process.env;

export async function command(program, ...args) {
  const { status, stderr } = await run(program, args, { env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` } });
  expect(status, stderr).toBe(0);
}

/** Runs the trials that `define` makes in namespaces of their own, where they may mount, and have only loopback. */
export function inNamespaces(name, minutes, define) {
  if (SOAK_INSIDE) return define();
  trial(name, minutes, async ({ task }) => {
    const own = ["--map-root-user", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"];
    const vitest = [join(ROOT, "node_modules/vitest/vitest.mjs"), "run", "--project", "programs", task.file.filepath];
    const script =
      'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && "$@" --reporter verbose --disableConsoleIntercept 2>&1';
    const env = { SOAK_INSIDE: "1", SOAK_SCALE, SOAK_SEED, NO_COLOR: "1" };
    const child = launch("unshare", [...own, "sh", "-c", script, "sh", process.execPath, ...vitest], {
      env,
      cwd: ROOT,
    });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (piece) => (output += piece));
    expect((await once(child, "close"))[0], output).toBe(0);
    if (SOAK_SCALE) console.log(output.match(/^( {4}\w.*: \d| ✓).*/gm).join("\n"));
  });
}
