import { join } from "node:path";
import { expect, it } from "vitest";
import { postern, tempFolder } from "../support/scratch.ts";

it("names shadowed rules and missing secrets", async () => {
  const text = `version: 1
credentials:
  a: { type: bearer, secret: { env: UNSET } }
  b: { type: bearer, secret: { command: [no-such-program] } }
rules: ["*.a.test", { id: late, origin: b.a.test, paths: /x }]`;
  const folder = tempFolder({ "r.yaml": text });
  const { status, stdout } = await postern(["check", "--rules", join(folder, "r.yaml"), "--state", folder]);
  expect(stdout).toMatch(/rule late is shadowed.*credential a is missing.*credential b is missing/s);
  expect(status).toBe(0);
});
