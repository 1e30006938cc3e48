import { copyFileSync, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { postern, startOrigin, startProxy, tempFolder, until } from "../support/index.ts";

const SECRET = "kept-in-the-vault-0123456789";

function vaultAt(env) {
  const cli = (input, ...args) => postern(["secret", ...args], { env, input });
  return { set: (name, value, ...more) => cli(value, "set", name, ...more), cli: (...args) => cli("", ...args) };
}

async function proxyWith(secret, { env = {}, files = {} } = {}) {
  const api = await startOrigin();
  const rules = [api.rule({ paths: ["/open"] }), api.rule({ credential: "key" })];
  const proxy = await startProxy({ rules: { credentials: { key: { type: "bearer", secret } }, rules }, env, files });
  const sent = () => api.requests.map(({ headers }) => headers.authorization);
  return { api, proxy, sent, vault: vaultAt(proxy.env) };
}

describe("the vault", () => {
  it("serves a stored secret, follows a new value, and never sends a request bare", async () => {
    const { api, proxy, sent, vault } = await proxyWith({ vault: "key" });
    expect((await proxy.request(api.url)).code).toBe("credential_unavailable");
    expect((await proxy.cli("check")).stdout).toContain('run "postern secret set key"');
    expect((await proxy.request(`${api.url}/open`)).status).toBe(200);

    expect((await vault.set("key", `\ufeff${SECRET}\r\n`)).status).toBe(0);
    await proxy.reload();
    await proxy.request(api.url);
    const reloads = () => proxy.log.filter(({ msg }) => msg === "rules reloaded").length;
    const before = reloads();
    await vault.set("key", "the-second-value");
    await until(() => reloads() > before);
    await proxy.request(api.url);

    expect((await vault.cli("rm", "key")).status).toBe(0);
    await proxy.reload();
    expect((await proxy.request(api.url)).code).toBe("credential_unavailable");
    expect(sent()).toEqual([undefined, `Bearer ${SECRET}`, "Bearer the-second-value"]);
  });

  it("keeps every entry of writers that race, in private files that show no value", async () => {
    const state = tempFolder();
    const vault = vaultAt({ POSTERN_STATE: state });
    const results = await Promise.all(["a", "b", "c"].map((name) => vault.set(name, SECRET)));
    expect(results.map(({ status }) => status)).toEqual([0, 0, 0]);
    expect((await vault.cli("list")).stdout).toBe("a\nb\nc\n");
    for (const file of readdirSync(join(state, "keys/vault"))) {
      expect(readFileSync(join(state, "keys/vault", file), "latin1")).not.toContain(SECRET);
      expect(statSync(join(state, "keys/vault", file)).mode & 0o777).toBe(0o600);
    }
    expect((await vault.cli("rm", "d")).status).toBe(1);
  });

  it("takes no value from an argument, no empty value and no path for a name", async () => {
    const vault = vaultAt({ POSTERN_STATE: tempFolder() });
    const refused = [await vault.set("a", "", SECRET), await vault.set("a", "\n"), await vault.set("../a", SECRET)];
    expect(refused.map(({ status }) => status)).toEqual([2, 2, 2]);
    expect(refused[0].stderr).not.toContain(SECRET);
    expect((await vault.cli("list")).stdout).toBe("");
  });

  it("opens with a key kept elsewhere and locked by a passphrase, and with nothing less", async () => {
    const env = { POSTERN_VAULT_KEY: join(tempFolder(), "key.age"), POSTERN_VAULT_PASSPHRASE: "correct horse" };
    const { api, proxy, sent, vault } = await proxyWith({ vault: "key" }, { env });
    await vault.set("key", SECRET);
    await proxy.reload();
    await proxy.request(api.url);
    expect(sent()).toEqual([`Bearer ${SECRET}`]);
    expect(existsSync(join(proxy.state, "keys/vault.key"))).toBe(false);

    const setWith = async (other) => (await vaultAt({ ...proxy.env, ...other }).set("more", SECRET)).stderr;
    expect(await setWith({ POSTERN_VAULT_PASSPHRASE: "wrong" })).toContain("passphrase is wrong");
    expect(await setWith({ POSTERN_VAULT_PASSPHRASE: "" })).toContain("needs its passphrase");
    expect(await setWith({ POSTERN_VAULT_KEY: "" })).toContain("is missing");
    expect((await vault.cli("list")).stdout).toBe("key\n");
  });

  it("refuses an entry that was copied under another name", async () => {
    const { api, proxy, sent, vault } = await proxyWith({ vault: "key" });
    await vault.set("other", SECRET);
    copyFileSync(join(proxy.state, "keys/vault/other.age"), join(proxy.state, "keys/vault/key.age"));
    await proxy.reload();
    expect((await proxy.request(api.url)).code).toBe("credential_unavailable");
    expect(sent()).toEqual([]);
  });
});

describe("a command's secret", () => {
  const count =
    'fs.appendFileSync("runs", "x"); console.log("value-number-" + fs.statSync("runs").size + process.argv[1])';
  const command = [process.execPath, "-e", count, "$HOME;"];

  it("is fetched once however many requests wait, with no shell", async () => {
    const { api, proxy, sent } = await proxyWith({ command, ttl: "1h" });
    await Promise.all(Array.from({ length: 30 }, () => proxy.request(api.url)));
    expect(sent()).toEqual(Array(30).fill("Bearer value-number-1$HOME;"));
  });

  it("is fetched again after its ttl", async () => {
    const { api, proxy, sent } = await proxyWith({ command, ttl: "1ms" });
    await until(async () => (await proxy.request(api.url)) && sent().at(-1) !== sent()[0]);
    expect([...new Set(sent())]).toEqual(["Bearer value-number-1$HOME;", "Bearer value-number-2$HOME;"]);
  });
});
