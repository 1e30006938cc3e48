// What all workloads of a run share: the options, two cores, a scratch folder, a secret and the origins' certificate.

import { randomBytes } from "node:crypto";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { createAuthority, generateKeys, leafIssuer } from "../dist/ca/certificates.js";
import { privatePem } from "../dist/state/keys.js";
import { killAll, pinSelf } from "./processes.js";
import { allowedCores } from "./usage.js";

export const DOMAIN = "bench.test";
export const HOST = `api.${DOMAIN}`;
export const MiB = 1 << 20;

export function openLab(options) {
  const [loadCore, proxyCore] = allowedCores().slice(-2);
  if (proxyCore === undefined) throw new Error("the benchmark needs Linux and two cores");
  pinSelf(loadCore);

  const root = mkdtempSync(join(tmpdir(), "postern-bench-"));
  // Squid gives up root, and must still reach its own folder.
  chmodSync(root, 0o711);
  process.on("exit", () => {
    killAll();
    rmSync(root, { recursive: true, force: true, maxRetries: 3 });
  });

  const authority = createAuthority();
  const { publicKey, privateKey } = generateKeys();
  const secret = randomBytes(20).toString("hex");
  return {
    ...options,
    loadCore,
    proxyCore,
    secret,
    authorization: `Bearer ${secret}`,
    originCa: authority.certificate.toString(),
    originTls: { key: privatePem(privateKey), cert: leafIssuer(authority, publicKey)(`*.${DOMAIN}`) },
    /** A new folder with these files. */
    folder(files = {}) {
      const folder = mkdtempSync(join(root, "part-"));
      for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
      return folder;
    },
  };
}

/** A P-256 CA for a proxy that makes none of its own. */
export function interceptionCa() {
  const { key, certificate } = createAuthority();
  return { "ca.pem": certificate.toString(), "ca.key": privatePem(key) };
}

/** A client's TLS settings. The key exchange is fixed, so that every proxy does the same work. */
export const trusting = (ca) => createSecureContext({ ca, ecdhCurve: "X25519:P-256" });
