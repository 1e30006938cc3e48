// The job that every peer can do, over HTTP/1.1.
import { randomBytes } from "node:crypto";
import { MiB } from "../lab.js";
import { smallClient } from "../load/http1.js";
import { repeating } from "../load/streams.js";
import { several } from "../load/tunnel.js";
import { nginx } from "../origins/nginx.js";
import { bulkOrigin } from "../origins/node.js";

const LARGE = 64 * MiB;

async function onNewTunnel(route) {
  const client = await smallClient(route);
  await client.request().finally(client.close);
}

export default [
  {
    name: "kept-64",
    about: "1 KiB, 64 kept tunnels",
    origin: nginx,
    clients: (route) => several(64, () => smallClient(route)),
  },
  {
    name: "kept-1",
    about: "1 KiB, one kept tunnel",
    origin: nginx,
    clients: (route) => several(1, () => smallClient(route)),
  },
  {
    name: "new-tunnel",
    about: "1 KiB, a new tunnel for each request, 8 at a time",
    origin: nginx,
    clients: (route) => several(8, () => ({ request: () => onNewTunnel(route), close() {} })),
  },
  {
    name: "download",
    about: "64 MiB down",
    bytes: LARGE,
    origin: (lab) => nginx(lab, { files: { large: randomBytes(LARGE) } }),
    clients: repeating((client) => client.download("/large", LARGE)),
  },
  {
    name: "upload",
    about: "64 MiB up",
    bytes: LARGE,
    origin: bulkOrigin,
    clients: repeating((client) => client.upload(LARGE)),
  },
].map((workload) => ({ ...workload, proxies: ["postern", "squid", "mitmproxy", "bare"] }));
