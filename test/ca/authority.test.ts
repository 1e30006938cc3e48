import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import tls from "node:tls";
import { afterEach, describe, expect, it, vi } from "vitest";
import { createAuthority } from "../../src/ca/certificates.ts";
import { createLeaves } from "../../src/ca/leaves.ts";
import { loadAuthority } from "../../src/ca/store.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { privatePem } from "../../src/state/keys.ts";
import { cleanUp, tempFolder } from "../support/scratch.ts";

const DAY = 86_400_000;
afterEach(() => vi.useRealTimers());

describe("the store", () => {
  const each = (folder, read) => readdirSync(folder).map((name) => [name, read(join(folder, name))]);

  it("restores deleted and edited public files, and leaves sound ones untouched", () => {
    const folder = openStateFolder(tempFolder());
    const pem = loadAuthority(folder).certificate.toString();
    const contents = each(folder.certs, (path) => readFileSync(path, "latin1"));
    rmSync(join(folder.certs, "bundle.pem"));
    writeFileSync(join(folder.certs, "ca.pem"), "edited");
    expect(loadAuthority(folder).certificate.toString()).toBe(pem);
    expect(each(folder.certs, (path) => readFileSync(path, "latin1"))).toEqual(contents);

    const inodes = each(folder.certs, (path) => statSync(path).ino);
    loadAuthority(folder);
    expect(each(folder.certs, (path) => statSync(path).ino)).toEqual(inodes);
  });

  it("bundles the CA with the public roots", () => {
    const folder = openStateFolder(tempFolder());
    const pem = loadAuthority(folder).certificate.toString();
    const bundle = readFileSync(join(folder.certs, "bundle.pem"), "utf8");
    expect(bundle.endsWith(`\n${pem}`)).toBe(true);
    expect(bundle.match(/BEGIN CERTIFICATE/g).length).toBeGreaterThan(50);
  });

  it("refuses a key with another CA's certificate", () => {
    const mixed = privatePem(createAuthority().key) + createAuthority().certificate.toString();
    expect(() => loadAuthority(openStateFolder(tempFolder({ "keys/ca.key": mixed })))).toThrow(/does not belong/);
  });

  it("replaces an expired certificate, and writes dates past 2049 rightly", () => {
    const folder = openStateFolder(tempFolder());
    loadAuthority(folder);
    vi.setSystemTime(new Date("2095-06-01"));
    expect(loadAuthority(folder).certificate.validTo).toContain("2105");
  });
});

describe("leaves", () => {
  const authority = createAuthority();

  async function handshake(secureContext, host, options = {}) {
    const server = net.createServer((socket) => {
      new tls.TLSSocket(socket, { isServer: true, secureContext }).on("error", () => {});
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const socket = net.connect(server.address().port, "127.0.0.1");
    const client = tls.connect({ socket, host, ca: authority.certificate.toString(), ...options });
    cleanUp(() => client.destroy() && server.close());
    await once(client, "secureConnect");
    return client.getPeerX509Certificate();
  }

  it.each(["api.test", "127.0.0.1", `${"a".repeat(63)}.${"b".repeat(63)}.test`])("is valid for %s", async (host) => {
    const context = createLeaves(authority)(host);
    expect((await handshake(context, host)).issuerCertificate).toBeUndefined();
    await handshake(context, host, { maxVersion: "TLSv1.2" });
    await expect(handshake(context, "other.test")).rejects.toThrow(/does not match/);
  });

  it("names an IPv6 address as an address", async () => {
    const leaf = await handshake(createLeaves(authority)("::1"), "::1", { checkServerIdentity: () => undefined });
    expect(leaf.checkIP("::1")).toBe("::1");
  });

  it("backdates each leaf, and gives it a serial of its own", async () => {
    const leaves = createLeaves(authority);
    const [a, b] = await Promise.all(["a.test", "b.test"].map((host) => handshake(leaves(host), host)));
    expect(a.serialNumber).not.toBe(b.serialNumber);
    expect(Date.parse(a.validFrom)).toBeLessThan(Date.now() - DAY);
  });

  it.each([-30, 30])("replaces a leaf that was made when the clock stood %i days away", async (days) => {
    const leaves = createLeaves(authority);
    vi.setSystemTime(Date.now() + days * DAY);
    const stale = leaves("api.test");
    expect(leaves("api.test")).toBe(stale);
    vi.useRealTimers();
    await expect(handshake(stale, "api.test")).rejects.toThrow(/expired|not yet valid/);
    await handshake(leaves("api.test"), "api.test");
  });
});
