import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { startOrigin, startProxy, talk, until } from "../support/index.ts";

const args = ["--workers", "2"];

const everyWorker = (proxy) => [
  ...new Set(proxy.log.filter(({ msg }) => msg === "audit checkpoint").map(({ pid }) => pid)),
];

/** One request on each of some new connections. The two latest workers take them in turn, since the other is stopped. */
async function spread(proxy, url, count = 4, claims = {}) {
  const answers = [];
  await until(() => everyWorker(proxy).length >= 2);
  for (let i = 0; i < count; i++) {
    const stopped = everyWorker(proxy).at(-1 - (i % 2));
    process.kill(stopped, "SIGSTOP");
    answers.push(
      await proxy
        .client(claims)
        .request(url)
        .finally(() => process.kill(stopped, "SIGCONT")),
    );
  }
  return answers.map(({ code, status }) => code ?? status);
}

const processesIn = async (proxy) => new Set((await proxy.exchanges()).map(({ id }) => id.split("-")[0])).size;

describe("with two workers", () => {
  it("runs a secret's command once, and shares limits, labels and revocations", async () => {
    const api = await startOrigin();
    const command = [process.execPath, "-e", 'fs.appendFileSync("runs", "x"); console.log(crypto.randomUUID())'];
    const rules = {
      credentials: { key: { type: "bearer", secret: { command } } },
      rules: [
        api.rule({ paths: ["/limited"], limit: { requests: 3, per: "1h" } }),
        api.rule({ paths: ["/private"], labels: { add: ["private"] } }),
        api.rule({ credential: "key", labels: { refuse: ["private"] } }),
      ],
    };
    const proxy = await startProxy({ rules, args });
    expect(await spread(proxy, api.url)).toEqual([200, 200, 200, 200]);
    expect(await processesIn(proxy)).toBe(2);
    expect(new Set(api.requests.map(({ headers }) => headers.authorization)).size).toBe(1);
    expect(readFileSync(join(proxy.folder, "runs"), "utf8")).toBe("x");

    expect(await spread(proxy, `${api.url}/limited`, 5)).toEqual([200, 200, 200, "rate_limited", "rate_limited"]);
    await proxy.request(`${api.url}/private`);
    expect(await spread(proxy, api.url)).toEqual(Array(4).fill("label_denied"));
    await proxy.stdoutOf("revoke", "--session", "gone");
    expect(await spread(proxy, api.url, 4, { session: "gone" })).toEqual(Array(4).fill("proxy_auth_required"));
    expect(api.requests).toHaveLength(8);
  });

  it("reloads all, and replaces dead ones under the rules in force even if the file is now invalid", async () => {
    const api = await startOrigin();
    const proxy = await startProxy({ rules: [], args });
    expect(await proxy.reload([api.rule()])).toBe(true);
    expect(await spread(proxy, api.url)).toEqual([200, 200, 200, 200]);
    expect(await proxy.reload({ rules: [{ origin: "not an origin" }] })).toBe(false);

    for (const pid of everyWorker(proxy)) process.kill(pid, "SIGKILL");
    await until(() => everyWorker(proxy).length === 4);
    await until(() =>
      proxy
        .client()
        .socket()
        .catch(() => false),
    );
    expect(await spread(proxy, api.url)).toEqual([200, 200, 200, 200]);
    expect(await proxy.kill("SIGTERM")).toBe(0);
    expect((await proxy.cli("audit", "verify")).status).toBe(0);
    expect((await proxy.exchanges("--verdict", "allow")).length).toBe(api.requests.length);
  });

  it("keeps one jar for each record, through a restart, and stores no cookie in the clear", async () => {
    const api = await startOrigin((req, res) => {
      if (req.url === "/login") res.setHeader("set-cookie", ["sid=jar-value-one; HttpOnly", "b=2; Max-Age=600"]);
      if (req.url === "/logout") res.setHeader("set-cookie", "sid=; Max-Age=0");
      res.end();
    });
    const rules = {
      credentials: { key: { type: "bearer", secret: { file: "key" } } },
      rules: [api.rule({ credential: "key" })],
    };
    const proxy = await startProxy({ rules, args, files: { key: "first-secret" } });
    async function cookiesSent() {
      await spread(proxy, api.url);
      return [...new Set(api.requests.slice(-4).map(({ headers }) => headers.cookie))];
    }
    await proxy.request(`${api.url}/login`);
    expect(await cookiesSent()).toEqual(["sid=jar-value-one; b=2"]);
    expect(await processesIn(proxy)).toBe(2);
    for (const file of readdirSync(join(proxy.state, "state"))) {
      expect(readFileSync(join(proxy.state, "state", file), "latin1")).not.toContain("jar-value");
    }
    await proxy.restart("SIGKILL");
    await until(() => everyWorker(proxy).length === 4);
    expect(await cookiesSent()).toEqual(["sid=jar-value-one; b=2"]);
    await proxy.request(`${api.url}/logout`);
    expect(await cookiesSent()).toEqual(["b=2"]);
    proxy.write({ key: "second-secret" });
    await proxy.reload();
    expect(await cookiesSent()).toEqual([undefined]);
  });

  it("leaves no connection with a worker that hangs and then dies", async () => {
    const api = await startOrigin();
    const proxy = await startProxy({ rules: [api.rule()], args });
    const victim = await until(() => everyWorker(proxy)[0]);
    process.kill(victim, "SIGSTOP");
    const sockets = await Promise.all(Array.from({ length: 4 }, proxy.client().socket));
    await sleep(200);
    process.kill(victim, "SIGKILL");
    for (const socket of sockets) {
      expect(await talk(socket, "GET http://api.test/ HTTP/1.1\r\n\r\n", /\r\n/)).toMatch(/^HTTP\/1.1 407/);
    }
  });

  it("says why it cannot start", async () => {
    await expect(startProxy({ rules: { upstream: { ca: ["absent.pem"] } }, args })).rejects.toThrow(
      /exited with 2:.*absent\.pem/s,
    );
  });
});
