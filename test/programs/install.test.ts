import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { beforeAll, expect, it } from "vitest";
import { launch, ROOT, run, tempFolder, until } from "../support/index.ts";

const SLOW = 300_000;
// These installs fetch dependencies as a user's would, from npm's cache or the registry that npm is set to use.
const settings = Object.entries(process.env).filter(
  ([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/.test(name),
);
const env = { ...Object.fromEntries(settings), npm_config_prefer_offline: "true", npm_config_audit: "false" };

async function succeed(cwd, program, ...args) {
  const { status, stdout, stderr } = await run(program, args, { cwd, env });
  expect(status, stdout + stderr).toBe(0);
  return stdout.trim();
}

// A copy, because building empties dist/, which other tests are running.
let clone = "";
beforeAll(async () => {
  clone = tempFolder();
  const files = await succeed(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0").filter((name) => name && existsSync(join(ROOT, name)))) {
    cpSync(join(ROOT, file), join(clone, file));
  }
  await succeed(clone, "git", "init");
  await succeed(clone, "git", "add", ".");
  await succeed(clone, "git", "-c", "user.name=test", "-c", "user.email=test@example.test", "commit", "-m", "Copy");
  await succeed(clone, "npm", "ci");
}, SLOW);

async function expectToWork(command) {
  const home = tempFolder();
  const options = { cwd: home, env: { HOME: home } };
  expect(await run(command, ["init"], options)).toMatchObject({ status: 0 });
  expect((await run(command, ["env"], options)).stdout).toContain("export HTTPS_PROXY=");
  let printed = "";
  launch(command, ["serve", "--listen", "127.0.0.1:0"], options).stdout.on("data", (chunk) => {
    printed += chunk;
  });
  await until(() => printed.includes("postern listening on http://127.0.0.1:"));
}

async function installGlobally(...args) {
  const prefix = tempFolder();
  await succeed(prefix, "npm", "install", "--global", "--prefix", prefix, ...args);
  return join(prefix, "bin/postern");
}

it("is built and executable after npm ci", async () => {
  await expectToWork(join(clone, JSON.parse(readFileSync(join(clone, "package.json"), "utf8")).bin.postern));
});

it("installs from npm pack", { timeout: SLOW }, async () => {
  const tarball = (await succeed(clone, "npm", "pack")).split("\n").at(-1);
  await expectToWork(await installGlobally(join(clone, tarball)));
});

it("installs from a git URL", { timeout: SLOW }, async () => {
  await expectToWork(await installGlobally("--install-links", `git+${pathToFileURL(clone)}`));
});
