// The two back ends of the shared state. The usual request only reads it, and a rate limit writes to it each time.
import { join } from "node:path";
import { smallClient } from "../load/http1.js";
import { several } from "../load/tunnel.js";
import { nginx } from "../origins/nginx.js";
import { accepts, findProgram, freePort, launch, stop, waitFor } from "../processes.js";
import { usualRule } from "../proxies/postern.js";

/** The server shares the load's core, so its own work is not counted. */
async function nginxAndValkey(lab) {
  const program = findProgram("redis-server", "redis-server");
  const port = await freePort();
  const folder = lab.folder({ url: `redis://127.0.0.1:${port}` });
  const child = launch(lab.loadCore, program, ["--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]);
  await waitFor(child, () => accepts(port));
  const origin = await nginx(lab);
  return { ...origin, urlFile: join(folder, "url"), close: () => Promise.all([origin.close(), stop(child)]) };
}

const cluster = ({ urlFile }) => ({ cluster: { url: { file: urlFile } } });
const limited = (origin) => ({ rules: [{ ...usualRule(origin), limit: { requests: 1_000_000, per: "1s" } }] });

export default [
  { name: "valkey", about: "kept-64 with the shared state in Valkey", origin: nginxAndValkey, rules: cluster },
  { name: "limit", about: "kept-64 under a rate limit, counted in the state folder", origin: nginx, rules: limited },
  {
    name: "valkey-limit",
    about: "kept-64 under a rate limit, counted in Valkey",
    origin: nginxAndValkey,
    rules: (origin) => ({ ...cluster(origin), ...limited(origin) }),
  },
].map((workload) => ({ ...workload, baseline: "kept-64", clients: (route) => several(64, () => smallClient(route)) }));
