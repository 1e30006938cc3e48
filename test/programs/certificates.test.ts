import { join } from "node:path";
import { expect, it } from "vitest";
import { generateKeys, leafIssuer } from "../../src/ca/certificates.ts";
import { loadAuthority } from "../../src/ca/store.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { run, tempFolder } from "../support/scratch.ts";

it.each([
  ["-verify_hostname", "api.test"],
  ["-verify_hostname", `${"a".repeat(63)}.${"b".repeat(63)}.test`],
  ["-verify_ip", "192.0.2.1"],
  ["-verify_ip", "2001:db8::1"],
])("passes OpenSSL's strict verification with %s %s", async (flag, host) => {
  const folder = openStateFolder(tempFolder());
  const input = leafIssuer(loadAuthority(folder), generateKeys().publicKey)(host);
  const strict = ["-x509_strict", "-check_ss_sig", "-purpose", "sslserver", "-auth_level", "3"];
  const args = ["verify", ...strict, "-CAfile", join(folder.certs, "ca.pem"), flag, host];
  expect(await run("openssl", args, { input })).toEqual({ status: 0, stdout: "stdin: OK\n", stderr: "" });
});
