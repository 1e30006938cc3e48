// agent ── balancer (HAProxy; it routes nothing) ──┬── replica a, replica b
//                                                  └── Valkey, origins
import { once } from "node:events";
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join, relative } from "node:path";
import { pipeline } from "node:stream";
import { expect, it, vi } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { createClient } from "../support/client.ts";
import { isolationSequence } from "../support/isolation.ts";
import { startHost } from "../support/namespaces.ts";
import { ORIGIN_CA, originHosts, startOrigin } from "../support/origin.ts";
import { cleanUp, jsonLines, MAIN, postern, ROOT, stop, tempFolder, until, writeFiles } from "../support/scratch.ts";

// The isolation sequence gets the whole fleet for its proxy.
vi.mock("../support/proxy.ts", () => ({ startProxy: (options) => startFleet(options) }));

const ADDRESS = {
  front: "10.1.0.1",
  agent: "10.1.0.2",
  a: "10.2.0.2",
  b: "10.2.0.3",
  valkey: "10.2.0.4",
  origin: "10.2.0.5",
};
const BALANCER = `
defaults
  mode tcp
  timeout connect 2s
  timeout client 30s
  timeout server 30s
  option redispatch 1
listen postern
  bind ${ADDRESS.front}:8877
  balance roundrobin
  server a ${ADDRESS.a}:8877
  server b ${ADDRESS.b}:8877
`;

async function wire() {
  const balancer = await startHost();
  await balancer.sh(`echo 0 > /proc/sys/net/ipv4/ip_forward
    ip link add back type bridge; ip address add 10.2.0.1/24 dev back; ip link set back up`);
  const hosts = ["agent", "a", "b", "valkey", "origin"].map(async (name) => {
    const host = await startHost(balancer);
    const plug =
      name === "agent" ? `ip address add ${ADDRESS.front}/24 dev to-agent` : `ip link set to-${name} master back`;
    await balancer.sh(
      `ip link add to-${name} type veth peer eth0 netns ${host.pid}; ${plug}; ip link set to-${name} up`,
    );
    await host.sh(`ip address add ${ADDRESS[name]}/24 dev eth0; ip link set eth0 up
      ip route add default via ${ADDRESS[name].replace(/\d+$/, "1")}`);
    return [name, host];
  });
  return { balancer, ...Object.fromEntries(await Promise.all(hosts)) };
}

/** Joins each connection to `server` with one from `open`. */
function bridge(server, open) {
  cleanUp(() => void server.close());
  return server.on("connection", async (near) => {
    const far = await open().catch(() => void near.destroy());
    if (far) pipeline(near, far, near, () => {});
  });
}

/** Lays the four keys out as Kubernetes does a Secret: group-readable files behind links, on a read-only mount. */
async function mountKeys(host, keys, mount) {
  cpSync(keys, join(mount, "..2030"), { recursive: true, filter: (path) => !path.endsWith("version") });
  symlinkSync("..2030", join(mount, "..data"));
  for (const name of readdirSync(join(mount, "..data"))) {
    symlinkSync(`..data/${name}`, join(mount, name));
    chmodSync(join(mount, name), 0o440);
  }
  chmodSync(mount, 0o3777);
  await host.sh(`mount --bind -o ro ${mount} ${mount}`);
}

async function startReplica(host, keys, rulesFile) {
  const env = { POSTERN_RULES: rulesFile, POSTERN_STATE: tempFolder(), VALKEY: `redis://${ADDRESS.valkey}` };
  const manifest = parseAllDocuments(readFileSync(join(ROOT, "deploy/kubernetes/postern.yaml"), "utf8"))[0].toJS();
  const pathOf = (volume) =>
    manifest.spec.template.spec.containers[0].volumeMounts.find(({ name }) => name === volume).mountPath;
  await mountKeys(host, keys, join(env.POSTERN_STATE, relative(pathOf("state"), pathOf("keys"))));
  const child = host.launch([process.execPath, MAIN, "serve", "--listen", "0.0.0.0:8877"], { env });
  const replica = { child, audit: join(env.POSTERN_STATE, "audit"), output: "" };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (replica.output += chunk));
  await until(() => replica.output.includes("postern listening") || child.exitCode !== null);
  expect(replica.output).toContain("postern listening");
  return replica;
}

async function startFleet({ rules, files = {} }) {
  const hosts = await wire();
  // The origins' handlers run in this process, behind sockets of the origin host.
  const text = stringify({ version: 1, ...rules, dns: { hosts: originHosts }, upstream: { ca: ["origin-ca.pem"] } });
  for (const port of new Set(text.match(/(?<=\.test:)\d+/g))) {
    bridge(await hosts.origin.listen(ADDRESS.origin, Number(port)), async () => connect(Number(port), "127.0.0.1"));
  }
  const shared = `${text.replaceAll("127.0.0.1", ADDRESS.origin)}cluster: { url: { env: VALKEY } }\n`;
  const folder = tempFolder({
    ...files,
    "origin-ca.pem": ORIGIN_CA,
    "rules.yaml": shared,
    "haproxy.cfg": BALANCER,
    "none.yaml": "version: 1",
  });
  const [rulesFile, state] = [join(folder, "rules.yaml"), join(folder, "state")];
  const cli = (...words) =>
    postern(words, { cwd: tempFolder(), env: { POSTERN_RULES: join(folder, "none.yaml"), POSTERN_STATE: state } });
  expect(await cli("init")).toMatchObject({ status: 0 });

  hosts.valkey.launch(["redis-server", "--protected-mode", "no", "--save", "", "--dir", folder]);
  hosts.balancer.launch(["haproxy", "-db", "-f", join(folder, "haproxy.cfg")]);
  const listening = (host, address, port) =>
    until(() =>
      host.connect(address, port).then(
        (socket) => socket.destroy(),
        () => false,
      ),
    );
  await listening(hosts.a, ADDRESS.valkey, 6379);
  const keys = join(state, "keys");
  const replicas = await Promise.all([hosts.a, hosts.b].map((host) => startReplica(host, keys, rulesFile)));
  await listening(hosts.balancer, ADDRESS.front, 8877);

  const variables = JSON.parse((await cli("env", "--proxy", `${ADDRESS.front}:8877`, "--format", "json")).stdout);
  const door = bridge(createServer().listen(0, "127.0.0.1"), () => hosts.agent.connect(ADDRESS.front, 8877));
  await once(door, "listening");
  const front = { port: door.address().port, ca: readFileSync(join(state, "certs/ca.pem"), "utf8") };
  const login = { agent: "default", token: new URL(variables.HTTPS_PROXY).password };
  const merged = join(folder, "merged");

  const fleet = {
    hosts,
    replicas,
    variables,
    /** On a new connection each time, which the balancer gives to the other replica. */
    request: (url, options = {}) => createClient(front, login).request(url, options),
    write: (more) => writeFiles(folder, more),
    async reload() {
      for (const replica of replicas) Object.assign(replica, { output: "" }).child.kill("SIGHUP");
      return until(() => replicas.every(({ output }) => output.includes("rules reloaded")));
    },
    kill: (signal) => Promise.all(replicas.map(({ child }) => stop(child, signal))),
    audit(...words) {
      mkdirSync(merged, { recursive: true });
      for (const { audit } of replicas) cpSync(audit, merged, { recursive: true });
      return cli("audit", ...words, "--log", merged);
    },
    exchanges: async () => jsonLines((await fleet.audit("show", "--json")).stdout),
  };
  return fleet;
}

const loggedBy = async ({ audit }) => jsonLines((await postern(["audit", "show", "--json", "--log", audit])).stdout);

it("keeps records apart across replicas, and merges their logs", async () => {
  const { proxy, exchanges } = await isolationSequence();
  const counts = (await Promise.all(proxy.replicas.map(loggedBy))).map(({ length }) => length);
  expect(Math.min(...counts)).toBeGreaterThan(30);
  expect(exchanges).toHaveLength(counts[0] + counts[1]);
  expect(await proxy.audit("verify")).toMatchObject({ status: 0 });
});

it("lets the agent reach only Postern, and loses no record when a replica is killed", async () => {
  const api = await startOrigin((_req, res) => setTimeout(() => res.end("ok"), 20));
  const fleet = await startFleet({ rules: { rules: [api.rule()] } });
  const { agent, a } = fleet.hosts;

  const direct = (host, address, port) =>
    host.run(["curl", "-sk", "--connect-timeout", "0.5", `https://${address}:${port}/direct`]);
  const closed = [
    [ADDRESS.origin, api.port],
    [ADDRESS.valkey, 6379],
    [ADDRESS.a, 8877],
  ];
  const attempts = await Promise.all(closed.map(([address, port]) => direct(agent, address, port)));
  expect(attempts.map(({ status }) => status)).toEqual([28, 28, 28]);
  expect(api.connections).toBe(0);
  expect((await direct(a, ADDRESS.origin, api.port)).stdout).toBe("ok");
  expect((await agent.run(["curl", "-sS", `${api.url}/proxied`], { env: fleet.variables })).stdout).toBe("ok");
  expect(api.requests.splice(0).map(({ url }) => url)).toEqual(["/direct", "/proxied"]);

  const load = Array.from({ length: 8 }, async (_, client) => {
    for (let n = 0; n < 12; n++) await fleet.request(`${api.url}/${client}/${n}`).catch(() => {});
  });
  await until(() => api.requests.length >= 30);
  await stop(fleet.replicas[0].child, "SIGKILL");
  await Promise.all(load);
  expect((await fleet.request(`${api.url}/after`)).status).toBe(200);
  await fleet.kill("SIGTERM");

  const logged = new Set((await fleet.exchanges()).map(({ url }) => url));
  expect(api.requests.filter(({ url }) => !logged.has(api.url + url))).toEqual([]);
  expect(api.requests.length).toBeGreaterThan(80);
  expect((await loggedBy(fleet.replicas[0])).length).toBeGreaterThan(10);
  expect(await fleet.audit("verify")).toMatchObject({ status: 0 });
});
