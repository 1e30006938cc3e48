// 10,000 rules, 1,000 records and 1,000 hosts, against one of each.
import { DOMAIN } from "../lab.js";
import { smallClient } from "../load/http1.js";
import { several } from "../load/tunnel.js";
import { alternate } from "../measure.js";
import { nginx, SMALL } from "../origins/nginx.js";
import { stop } from "../processes.js";
import { BEARER, configure, serve } from "../proxies/postern.js";
import { peakMiB } from "../usage.js";

const HOSTS = Array.from({ length: 1000 }, (_, index) => `host-${index}.${DOMAIN}`);
// A request matches the last of its host's ten rules.
const PATHS = [...Array.from({ length: 9 }, (_, index) => `/v${index}/*/items/**`), SMALL.path];
const CLIENTS = 64;

function rules({ port }) {
  const rule = (host, path) => ({
    origin: `https://${host}:${port}`,
    paths: [path],
    addresses: ["127.0.0.1"],
    credential: recordOf(host),
  });
  return {
    credentials: Object.fromEntries(HOSTS.map((host) => [recordOf(host), BEARER])),
    rules: PATHS.flatMap((path) => HOSTS.map((host) => rule(host, path))),
    dns: { hosts: Object.fromEntries(HOSTS.map((host) => [host, "127.0.0.1"])) },
  };
}

const recordOf = (host) => host.split(".")[0];

/** Takes turns among its share of the hosts, with a kept tunnel to each. */
async function rotatingClient(route, share) {
  const tunnels = [];
  for (const host of HOSTS.filter((_, index) => index % CLIENTS === share)) {
    tunnels.push(await smallClient(route, { host }));
    await tunnels.at(-1).request();
  }
  let turn = 0;
  return {
    request: () => tunnels[turn++ % tunnels.length].request(),
    close() {
      for (const tunnel of tunnels) tunnel.close();
    },
  };
}

async function timeToListen(lab, workload) {
  const env = configure(lab, { port: 443 }, workload);
  const rows = await alternate(lab, [{ name: "postern" }], async () => {
    const start = performance.now();
    const { child } = await serve(lab, env);
    const figures = { value: performance.now() - start, peakMiB: peakMiB(child.pid) };
    await stop(child);
    return figures;
  });
  return rows.map((row) => ({ unit: "ms", ...row }));
}

export default [
  {
    name: "many-rules",
    about: "10,000 rules, 1,000 records and 1,000 hosts; 64 tunnels to 64 of them",
    baseline: "kept-64",
    origin: nginx,
    rules,
    clients: (route) => several(CLIENTS, (index) => smallClient(route, { host: HOSTS.at(-1 - index * 15) })),
  },
  {
    name: "many-hosts",
    about: "the same rules, a tunnel to every host, 64 requests at a time",
    baseline: "kept-64",
    origin: nginx,
    rules,
    clients: (route) => several(CLIENTS, (share) => rotatingClient(route, share)),
  },
  { name: "load-one-rule", about: "time until `serve` listens, with one rule", measure: timeToListen },
  {
    name: "load-many-rules",
    about: "time until `serve` listens, with 10,000 rules",
    baseline: "load-one-rule",
    rules,
    measure: timeToListen,
  },
];
