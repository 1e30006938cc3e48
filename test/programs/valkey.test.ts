import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { expect, it } from "vitest";
import { freePort } from "../../bench/processes.js";
import { ensureCurrent } from "../../src/agents/available.ts";
import { isRevoked } from "../../src/agents/revocations.ts";
import { placeFor, read } from "../state/place.ts";
import { sharedStateSuite } from "../state/shared-suite.ts";
import { startOrigin, startProxy } from "../support/index.ts";
import { postern, run, tempFolder, until } from "../support/scratch.ts";
import { startValkey } from "../support/valkey.ts";

async function start() {
  const server = await startValkey();
  return { ...placeFor(server.url), server, atRest: () => server.cli("hgetall", "postern:state:v1") };
}

const failureOf = async (state) => {
  try {
    await ensureCurrent(state);
  } catch (error) {
    return error;
  }
};

sharedStateSuite(start);

it.each(["everything", "its latest writes"])("refuses while the server is down, and restores %s", async (lost) => {
  const { server, open, errors } = await start();
  const state = await open();
  await state.put("t", "k", "old");
  if (lost !== "everything") await server.cli("save");
  await state.put("t", "k", "new");
  await server.kill();
  expect((await until(() => failureOf(state))).code).toBe("state_unavailable");
  await expect(state.put("t", "other", "v")).rejects.toThrow(/cluster's server/);
  await server.start();
  await until(async () => !(await failureOf(state)));
  expect(state.entries("t")).toEqual([["k", "new"]]);
  expect(await read(await open(), "t", "k")).toBe("new");
  expect(errors.at(-1).message).toMatch(/lost data/);
});

it("restores durable entries that the server lost while nothing ran, but not deleted ones", async () => {
  const { server, open } = await start();
  const first = await open();
  await first.put("t", "kept", "v", { durable: true });
  await first.put("t", "deleted", "v", { durable: true });
  await first.delete("t", "deleted");
  await first.close();
  await server.cli("flushall");
  const second = await open();
  await second.current();
  expect(second.entries("t")).toEqual([["kept", "v"]]);
});

it("takes over what a host knew before it joined", async () => {
  const server = await startValkey();
  const alone = placeFor();
  const local = await alone.open();
  await local.put("t", "k", "v", { durable: true });
  await local.close();
  await placeFor(server.url, alone.folder).open();
  await until(() => existsSync(join(alone.folder.path, "state/cluster.json")));
  rmSync(join(alone.folder.path, "state"), { recursive: true });
  expect(await read(await placeFor(server.url, alone.folder).open(), "t", "k")).toBe("v");
});

it("never lets a process that was frozen read a stale value", async () => {
  const place = await start();
  const state = await place.open();
  await state.put("t", "k", "old");
  const child = place.spawn(`
    await state.current();
    console.log(state.get("t", "k"));
    (await import("node:fs")).readSync(0, Buffer.alloc(1));
    await state.current();
    console.log(state.get("t", "k"))`);
  await until(() => child.lines.length);
  await state.put("t", "k", "new");
  child.stdin.end("x");
  await child.done;
  expect(child.lines).toEqual(["old", "new"]);
});

it("keeps databases apart, and refuses another key, a wrong password and a bad URL without showing them", async () => {
  const { server, open } = await start();
  await (await open()).put("t", "k", "v");
  expect(await read(await placeFor(`${server.url.replace("redis", "valkey")}/3`).open(), "t", "k")).toBeUndefined();
  expect((await failureOf(await placeFor(server.url).open())).reason).toMatch(/fingerprint\.key/);
  const wrong = placeFor(`redis://:hunter2@127.0.0.1:${server.port}`);
  const refused = await failureOf(await wrong.open());
  expect(refused.reason).toMatch(/WRONGPASS/);
  const malformed = await placeFor("http://:hunter2@127.0.0.1")
    .open()
    .catch((error) => error);
  expect(malformed.message).toMatch(/cluster\.url must be/);
  expect(inspect([refused, malformed, wrong.errors], { depth: 9 })).not.toContain("hunter2");
});

it("revokes through the rules' cluster over verified TLS, and fails rather than write locally", async () => {
  const folder = tempFolder({ "rules.yaml": "version: 1\ncluster: { url: { env: URL } }\nrules: []\n" });
  const [key, cert] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=valkey -addext subjectAltName=IP:127.0.0.1";
  await run("openssl", [...request.split(" "), "-keyout", key, "-out", cert]);
  const tls = `--tls-cert-file ${cert} --tls-key-file ${key} --tls-auth-clients no --tls-port`.split(" ");
  const tlsPort = await freePort();
  const server = await startValkey({ args: [...tls, `${tlsPort}`] });
  const place = placeFor(server.url);
  const state = await place.open();
  const revoke = (session, env) =>
    postern(["revoke", "--session", session, "--state", place.folder.path], { env: { HOME: folder, ...env } });
  const url = server.url.replace("redis", "rediss").replace(`:${server.port}`, `:${tlsPort}`);
  const env = { POSTERN_RULES: join(folder, "rules.yaml"), URL: url };

  expect(await revoke("a", { ...env, NODE_EXTRA_CA_CERTS: cert })).toMatchObject({ status: 0 });
  expect(await revoke("b", env)).toMatchObject({ status: 2, stdout: "", stderr: expect.stringMatching(/certificate/) });
  expect((await revoke("b", {})).stderr).toMatch(/belongs to a cluster/);
  await state.current();
  expect(["a", "b"].map((session) => isRevoked(state, { agent: "x", session, issued: 1 }))).toEqual([true, false]);
});

it("leaves an empty server empty when a command comes before any proxy", async () => {
  const { server, folder, atRest } = await start();
  const rules = join(tempFolder({ "r.yaml": "version: 1\ncluster: { url: { env: URL } }\nrules: []\n" }), "r.yaml");
  const args = ["approvals", "list", "--rules", rules, "--state", folder.path];
  const result = await postern(args, { env: { URL: server.url } });
  expect(result).toMatchObject({ status: 2, stderr: expect.stringMatching(/no proxy has used it yet/) });
  expect((await atRest()).trim()).toBe("");
});

it("says that the origin has acted when an outage withholds its answer, and shows the outage and its end", async () => {
  const server = await startValkey();
  const api = await startOrigin(async (_req, res) => {
    await server.kill();
    res.writeHead(200, { "set-cookie": "paid=1" }).end();
  });
  const rules = {
    admin: "127.0.0.1:0",
    cluster: { url: { env: "URL" } },
    credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
    rules: [api.rule({ credential: "key" })],
  };
  const proxy = await startProxy({ rules, env: { URL: server.url, KEY: "the-key-of-this-test" } });
  const { url } = await until(() => proxy.log.find(({ msg }) => msg === "admin listening"));
  const gauge = async () => /^postern_state_available (\d)/m.exec(await (await fetch(`${url}/metrics`)).text())[1];

  const { code, text } = await proxy.request(api.url, { method: "POST", body: "pay" });
  expect([code, api.requests.length, await gauge()]).toEqual(["state_unavailable", 1, "0"]);
  expect(text).toMatch(/would repeat its effect/);
  await server.start();
  await until(() => proxy.log.some(({ msg }) => msg === "the shared state is available again"));
  expect(await gauge()).toBe("1");
});
