import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { MiB } from "../lab.js";
import { smallClient } from "../load/http1.js";
import { repeating } from "../load/streams.js";
import { several } from "../load/tunnel.js";
import { nginx } from "../origins/nginx.js";

const BYTES = 64 * MiB;

/** Lines of random hex, which halve. gzip would only store random bytes, and leave the proxy nothing to inflate. */
async function gzipOrigin(lab, bytes) {
  const text = Buffer.from(randomBytes(bytes / 2).toString("hex"), "latin1");
  for (let end = 127; end < bytes; end += 128) text[end] = 0x0a;
  const compressed = gzipSync(text, { level: 1 });
  return { ...(await nginx(lab, { files: { "text.gz": compressed } })), bytes: compressed.length };
}

const headers = { "accept-encoding": "gzip" };

export default [
  {
    name: "gzip",
    about: "64 MiB of text down under gzip, scanned for the secret",
    baseline: "download",
    bytes: BYTES,
    origin: (lab) => gzipOrigin(lab, BYTES),
    clients: (route) => repeating((client) => client.download("/text", route.origin.bytes, { headers }))(route),
  },
  {
    name: "gzip-small",
    about: "2 KiB of text under gzip, 64 kept tunnels",
    baseline: "kept-64",
    origin: (lab) => gzipOrigin(lab, 2048),
    clients: (route) => several(64, () => smallClient(route, { path: "/text", bytes: route.origin.bytes, headers })),
  },
];
