import { constants } from "node:crypto";
import { createSecureContext, type SecureContext } from "node:tls";
import { LRUCache } from "lru-cache";
import { privatePem } from "../state/keys.ts";
import { type Authority, generateKeys, LEAF_LIFETIME, leafIssuer } from "./certificates.ts";

const MAX_LEAVES = 2048;

// Forward-secret AEAD suites only, the cheapest first: AES-128 with SHA-256 has hardware support on most processors.
const CIPHERS = [
  "TLS_AES_128_GCM_SHA256",
  "TLS_AES_256_GCM_SHA384",
  "TLS_CHACHA20_POLY1305_SHA256",
  "ECDHE-ECDSA-AES128-GCM-SHA256",
  "ECDHE-ECDSA-AES256-GCM-SHA384",
  "ECDHE-ECDSA-CHACHA20-POLY1305",
].join(":");

const HANDSHAKE = {
  ciphers: CIPHERS,
  honorCipherOrder: true,
  // No post-quantum hybrid, which costs more: credentials are added after this leg, and never cross it.
  // No P-384 either: every client has one of these two, and an agent could make each handshake five times dearer.
  ecdhCurve: "X25519:P-256",
  // Left out, OpenSSL would search the public roots for a chain at each handshake. The client has the CA already.
  ca: [],
  // A renegotiation would be a further handshake, out of the agent's turn. Sealing tickets adds 6% to every handshake,
  // and curl, git and Python, run once for each job, never come back with one.
  secureOptions: constants.SSL_OP_NO_RENEGOTIATION | constants.SSL_OP_NO_TICKET,
};

/** Gives the function from a canonical host to the TLS context that impersonates it. The leaves' key is never stored. */
export function createLeaves(authority: Authority): (host: string) => SecureContext {
  const { publicKey, privateKey } = generateKeys();
  const key = privatePem(privateKey);
  const issue = leafIssuer(authority, publicKey);
  // Clients have the root, and need to be sent what lies between.
  const chain = [authority.certificate, ...authority.issuers].slice(0, -1).join("");
  const leaves = new LRUCache<string, { context: SecureContext; issued: number }>({ max: MAX_LEAVES });

  return (host) => {
    // The wall clock, not the cache's own: that one stands still while a laptop sleeps.
    const now = Date.now();
    const leaf = leaves.get(host);
    if (leaf && now >= leaf.issued && now < leaf.issued + LEAF_LIFETIME / 2) return leaf.context;
    const context = createSecureContext({ key, cert: issue(host) + chain, ...HANDSHAKE });
    leaves.set(host, { context, issued: now });
    return context;
  };
}
