import { once } from "node:events";
import net from "node:net";
import { expect } from "vitest";
import { startAgent } from "./clients.ts";
import { originHosts } from "./origin.ts";
import { startProxy } from "./proxy.ts";
import { cleanUp, launch, until } from "./scratch.ts";

export const PASSWORD = "long-lived-secret-5d1e8c07";
export const LOOPBACK = ["127.0.0.1"];

/** A proxy whose one record, `key`, is bound to `origins`. `rule` and `rules` add keys to each rule and to the file. */
export function proxyWith(record, origins, { secret = PASSWORD, rule = {}, rules = {}, files = {} } = {}) {
  return startProxy({ rules: { ...rulesWith(record, origins, rule), ...rules }, files: { secret, ...files } });
}

export function rulesWith(record, origins, rule = {}) {
  return {
    credentials: { key: { secret: { file: "secret" }, ...record } },
    rules: origins.map((origin) => origin.rule({ credential: "key", ...rule })),
  };
}

export function sendJson(res, value, status = 200) {
  res.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
}

/** Stops the proxy, and gives its exchanges, having checked that no log shows any of `secrets`. */
export async function logWithout(proxy, ...secrets) {
  await proxy.kill("SIGTERM");
  const exchanges = await proxy.exchanges();
  for (const secret of secrets) expect(JSON.stringify(exchanges) + proxy.output).not.toContain(secret);
  return exchanges;
}

/** Runs a server that is another program. `prepare(port)` gives its arguments. The result stands for an origin. */
export async function startServer(program, host, prepare, env = {}) {
  const probe = net.createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const child = launch(program, prepare(port), { env });
  const url = `https://${host}:${port}`;
  const server = { port, url, output: "", rule: (more = {}) => ({ origin: url, addresses: LOOPBACK, ...more }) };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      server.output += chunk;
    });
  }
  await once(child, "spawn");
  await until(async () => {
    if (child.exitCode !== null) throw new Error(`${program} exited:\n${server.output}`);
    const socket = net.connect(port, "127.0.0.1");
    const listening = await once(socket, "connect").catch(() => false);
    socket.destroy();
    return listening;
  });
  originHosts[host] = "127.0.0.1";
  cleanUp(() => delete originHosts[host]);
  return server;
}

/** `startAgent` for a record of any type, whose secret is `PASSWORD`. */
export function agentWith(credential, origins, files = {}) {
  return startAgent(origins, { credential, secret: PASSWORD, files });
}
