import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, it, vi } from "vitest";
import { DAY } from "../../src/ca/certificates.ts";
import { loadAuthority } from "../../src/ca/store.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { postern, run, startOrigin, startProxy, tempFolder, until, writeFiles } from "../support/index.ts";

const EC = "ec -pkeyopt ec_paramgen_curve:P-384";
afterEach(() => vi.useRealTimers());

/** A root, and an intermediate for api.test alone. The chain is saved root first, with a BOM and CRLF. */
async function company(kind, isCa = "TRUE") {
  const cwd = tempFolder();
  const request = async (words) => {
    const args = `req -x509 -nodes -days 20 -addext keyUsage=critical,keyCertSign ${words}`.split(" ");
    expect(await run("openssl", args, { cwd })).toMatchObject({ status: 0 });
  };
  await request(`-newkey ${EC} -subj /CN=Root -keyout root.key -out root.pem`);
  await request(
    `-newkey ${kind} -subj /O=Acme/CN=Agents -keyout ca.key -out ca.pem -CA root.pem -CAkey root.key ` +
      `-addext basicConstraints=critical,CA:${isCa} -addext nameConstraints=critical,permitted;DNS:api.test`,
  );
  const at = (name) => join(cwd, name);
  const chain = readFileSync(at("root.pem"), "utf8") + readFileSync(at("ca.pem"), "utf8");
  writeFiles(cwd, { "chain.pem": `\ufeff${chain.replaceAll("\n", "\r\n")}` });
  return at;
}

it.each(["rsa:2048", EC])("signs with an operator's intermediate (%s), within its name constraints", async (kind) => {
  const at = await company(kind);
  const [api, other] = [await startOrigin(), await startOrigin(undefined, { host: "other.test" })];
  const proxy = await startProxy({ rules: [api.rule(), other.rule()] });
  await proxy.stdoutOf("ca", "import", "--cert", at("chain.pem"), "--key", at("ca.key"), "--overlap", "0");
  await until(() => proxy.log.some(({ msg }) => msg === "signing with a new CA"));
  expect(proxy.output).toContain("the CA expires soon");
  expect(readFileSync(join(proxy.state, "certs/ca.pem"), "utf8")).toBe(readFileSync(at("root.pem"), "utf8"));

  const env = await proxy.variables();
  expect(await run("curl", ["-sS", api.url], { env })).toMatchObject({ status: 0, stdout: "ok" });
  expect((await run("curl", ["-sS", other.url], { env })).stderr).toContain("permitted subtree violation");
  expect([api.requests.length, other.requests.length]).toEqual([1, 0]);

  vi.setSystemTime(Date.now() + 21 * DAY);
  expect(() => loadAuthority(openStateFolder(proxy.state))).toThrow(/expired/);
});

it.each([
  ["lacks", EC, "TRUE", "ca.pem", "ca.key"],
  ["does not belong", EC, "TRUE", "ca.pem", "root.key"],
  ["no private key", EC, "TRUE", "chain.pem", "ca.pem"],
  ["not a CA's", EC, "FALSE", "chain.pem", "ca.key"],
  ["must be EC, or RSA", "ed25519", "TRUE", "chain.pem", "ca.key"],
])("refuses an import, saying %j", async (message, kind, isCa, cert, key) => {
  const at = await company(kind, isCa);
  const result = await postern(["ca", "import", "--state", tempFolder(), "--cert", at(cert), "--key", at(key)]);
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});
