import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { MiB } from "../lab.js";
import { repeating } from "../load/streams.js";
import { nginx } from "../origins/nginx.js";

const BYTES = 64 * MiB;

/** Lines of random hex, which halve. gzip would only store random bytes, and leave the proxy nothing to inflate. */
async function gzipOrigin(lab) {
  const text = Buffer.from(randomBytes(BYTES / 2).toString("hex"), "latin1");
  for (let end = 127; end < BYTES; end += 128) text[end] = 0x0a;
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
    origin: gzipOrigin,
    clients: (route) => repeating((client) => client.download("/text", route.origin.bytes, { headers }))(route),
  },
];
