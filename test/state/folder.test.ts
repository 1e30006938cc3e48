import { createPublicKey, sign, verify } from "node:crypto";
import { chmodSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { loadAuthority } from "../../src/ca/store.ts";
import { createOnce } from "../../src/state/files.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { loadAuditKey, loadFingerprintKey, loadTokenKey, readTokenKey } from "../../src/state/keys.ts";
import { cleanUp, tempFolder } from "../support/scratch.ts";

const modeOf = (path) => statSync(path).mode & 0o777;
const modesIn = (folder) => new Set(readdirSync(folder).map((name) => modeOf(join(folder, name))));

it.each([0o000, 0o077])("keeps keys private and certificates public under umask %i", (umask) => {
  const before = process.umask(umask);
  cleanUp(() => process.umask(before));
  const folder = openStateFolder(join(tempFolder(), "new/state"));
  for (const load of [loadAuthority, loadAuditKey, loadTokenKey, loadFingerprintKey]) load(folder);
  expect([folder.path, folder.certs, folder.keys, folder.audit].map(modeOf)).toEqual([
    0o755 & ~umask,
    0o755,
    0o700,
    0o700,
  ]);
  expect(modesIn(folder.keys)).toEqual(new Set([0o600]));
  expect(modesIn(folder.certs)).toEqual(new Set([0o644]));
  for (const name of readdirSync(folder.certs)) {
    expect(readFileSync(join(folder.certs, name), "latin1")).not.toContain("PRIVATE KEY");
  }
});

it("closes a keys folder that was left open", () => {
  const { path, keys } = openStateFolder(tempFolder());
  chmodSync(keys, 0o755);
  openStateFolder(path);
  expect(modeOf(keys)).toBe(0o700);
});

it("refuses a layout of another version, and a file in place of the folder", () => {
  expect(() => openStateFolder(tempFolder({ "keys/version": "2\n" }))).toThrow(/upgrade Postern/);
  expect(() => openStateFolder(join(tempFolder({ file: "" }), "file"))).toThrow(
    /cannot use .*file as the state folder/,
  );
});

it("gives the loser of a race the winner's content, and leaves no draft", () => {
  const folder = tempFolder();
  const path = join(folder, "key");
  expect(createOnce(path, () => `${createOnce(path, () => "winner")}'s rival`)).toBe("winner");
  expect(readdirSync(folder)).toEqual(["key"]);
});

it("keeps its keys, each different from the others", () => {
  const folder = openStateFolder(tempFolder());
  expect(loadTokenKey(folder)).toEqual(loadTokenKey(folder));
  expect(loadFingerprintKey(folder)).toEqual(loadFingerprintKey(folder));
  expect(loadFingerprintKey(folder)).not.toEqual(loadTokenKey(folder));
});

it("reads a copy of the token key as an editor saves it, and no other key as one", () => {
  const folder = openStateFolder(tempFolder());
  const key = loadTokenKey(folder);
  const copy = join(folder.path, "copy");
  writeFileSync(copy, `\ufeff${readFileSync(join(folder.keys, "token.key"), "utf8").trim()}\r\n`);
  expect(readTokenKey(copy)).toEqual(key);
  loadFingerprintKey(folder);
  expect(() => readTokenKey(join(folder.keys, "fingerprint.key"))).toThrow(/not a Postern token key/);
});

it("restores the public half of the audit key", () => {
  const folder = openStateFolder(tempFolder());
  const signature = sign(null, Buffer.from("head"), loadAuditKey(folder));
  const path = join(folder.certs, "audit.pub");
  rmSync(path);
  loadAuditKey(folder);
  expect(verify(null, Buffer.from("head"), createPublicKey(readFileSync(path)), signature)).toBe(true);
});

it.each([
  ["token.key", loadTokenKey],
  ["fingerprint.key", loadFingerprintKey],
  ["audit.key", loadAuditKey],
  ["ca.key", loadAuthority],
])("names a damaged %s, and does not replace it", (name, load) => {
  const folder = openStateFolder(tempFolder({ [`keys/${name}`]: "" }));
  expect(() => load(folder)).toThrow(new RegExp(`${name} is .*restore it`));
  expect(readFileSync(join(folder.keys, name), "utf8")).toBe("");
});
