import { generateKeyPairSync } from "node:crypto";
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
  expect(stdout).toMatch(/files of 64MiB.*responseTimeout 15m .*agentMemory 64MiB .*agentConnections 4096 /s);
  expect(status).toBe(0);
});

it("names an app key that is not PEM, and a denied host that plain HTTP still reaches", async () => {
  const text = `version: 1
credentials:
  bad: { type: github-app, appId: "1", installationId: "2", secret: { file: token } }
  good: { type: github-app, appId: "1", installationId: "2", secret: { file: key.pem } }
rules: [{ id: web, origin: ["*", "http://*"] }]
deny: [evil.test]`;
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" });
  const folder = tempFolder({ "r.yaml": text, token: "not-a-key-at-all", "key.pem": key });
  const { status, stdout } = await postern(["check", "--rules", join(folder, "r.yaml"), "--state", folder]);
  expect(stdout.match(/^warning.*/gm)).toEqual([
    expect.stringContaining("rule web also reaches http://evil.test."),
    expect.stringMatching(/credential bad cannot sign: .* PEM/),
  ]);
  expect(stdout).not.toContain("not-a-key");
  expect(status).toBe(0);
});
