import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { postern, ROOT, tempFolder } from "../support/scratch.ts";

it("prints the package's version", async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  expect(await postern(["--version"])).toEqual({ status: 0, stdout: `${version}\n`, stderr: "" });
});

it.each(["init", "serve", "env", "check", "explain", "audit show", "audit verify", "audit replay"])(
  "gives %s an example, --rules and --state",
  async (command) => {
    const { status, stdout } = await postern([...command.split(" "), "--help"]);
    expect(status).toBe(0);
    expect(stdout).toMatch(new RegExp(`Example:\\n.*postern ${command}`));
    expect(stdout).toMatch(/--rules <file>.*--state <dir>/s);
  },
);

it.each([
  [[], /Usage: postern/],
  [["serv"], /Did you mean serve/],
  [["explain", "GET"], /missing required argument/],
  [["env", "--format", "xml"], /shell, dotenv, json/],
  [["env", "--rules", "absent.yaml"], /absent\.yaml/],
  [["env", "--rules", "rules.yaml", "--state", "rules.yaml"], /as the state folder/],
])("exits with 2, a reason and no stack for %j", async (args, reason) => {
  const cwd = tempFolder({ "rules.yaml": "version: 1\nrules: []\n" });
  const { status, stdout, stderr } = await postern(args, { cwd, env: { HOME: cwd } });
  expect({ status, stdout }).toEqual({ status: 2, stdout: "" });
  expect(stderr).toMatch(reason);
  expect(stderr).not.toMatch(/^\s+at /m);
});
