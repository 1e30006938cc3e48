import { X509Certificate } from "node:crypto";
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, it, vi } from "vitest";
import { DAY, generateKeys, leafIssuer } from "../../src/ca/certificates.ts";
import { loadAuthority } from "../../src/ca/store.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { createClient, startOrigin, startProxy, tempFolder, until } from "../support/index.ts";

afterEach(() => vi.useRealTimers());

async function setUp() {
  const api = await startOrigin();
  const proxy = await startProxy({ rules: [api.rule()] });
  const published = () => readFileSync(join(proxy.state, "certs/ca.pem"), "utf8");
  const get = (ca) =>
    createClient({ port: proxy.port, ca }, { agent: "default", token: proxy.token() }).request(api.url);
  const switched = () => until(() => proxy.log.some(({ msg }) => msg === "signing with a new CA"));
  return { api, proxy, published, get, switched };
}

it("serves agents from before and after a renewal during the overlap", async () => {
  const { api, proxy, published, get } = await setUp();
  const before = published();
  expect(await proxy.stdoutOf("ca", "renew")).toMatch(/signs +now[\s\S]+signs +from/);
  await proxy.restart();
  expect(published().match(/BEGIN/g)).toHaveLength(2);
  await get(before);
  await get(published());
  expect(api.requests).toHaveLength(2);
});

it("changes to the new CA when the overlap ends, without a restart or a broken tunnel", async () => {
  const { api, proxy, published, get, switched } = await setUp();
  const before = published();
  await proxy.request(api.url);
  await proxy.stdoutOf("ca", "renew", "--overlap", "2s");
  const during = published();
  await switched();
  await get(during);
  await proxy.request(api.url);
  await expect(get(before)).rejects.toThrow(/certificate/);
  expect(published()).not.toContain(before);
  expect(api.requests).toHaveLength(3);
});

it("keeps its CA when a successor's file is damaged", async () => {
  const { api, proxy, published, get } = await setUp();
  proxy.write({ "state/keys/ca-2.key": "half a file" });
  await until(() => proxy.log.some(({ error }) => error?.includes("ca-2.key is damaged")));
  await get(published());
  expect(api.requests).toHaveLength(1);
});

it("extends its own CA in the last year, so that old clients and other replicas still agree", () => {
  const [one, other] = [openStateFolder(tempFolder()), openStateFolder(tempFolder())];
  const old = loadAuthority(one).certificate;
  cpSync(one.keys, other.keys, { recursive: true });
  vi.setSystemTime(Date.parse(old.validTo) - 300 * DAY);
  const leaf = new X509Certificate(leafIssuer(loadAuthority(one), generateKeys().publicKey)("api.test"));
  const fresh = loadAuthority(other).certificate;
  expect(Date.parse(fresh.validTo)).toBeGreaterThan(Date.now() + 3000 * DAY);
  for (const root of [old, fresh]) expect(leaf.checkIssued(root) && leaf.verify(root.publicKey)).toBe(true);
  loadAuthority(one);
  expect(readdirSync(one.keys).filter((name) => name.startsWith("ca"))).toEqual(["ca-2.key", "ca.key"]);
});
