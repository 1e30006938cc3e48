import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { publish } from "../state/files.ts";
import * as der from "./der.ts";

/** Names in `certs/`. */
export const CLIENT_FILES = {
  ca: "ca.pem",
  bundle: "bundle.pem",
  javaTrustStore: "truststore.p12",
  nodePreload: "node-fetch.cjs",
  /** It has to spell out the bundle's path, so there is one for each place at which `certs/` is seen. */
  wgetrc: (certsAt: string): string => `wgetrc-${hash("sha256", certsAt, "hex").slice(0, 8)}`,
} as const;

// Debian and Alpine, Red Hat, SUSE, then macOS and the BSDs. `SSL_CERT_FILE` is not asked: it may name our own bundle.
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
export const CERTIFICATE = /-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g;

const OID = {
  data: "1.2.840.113549.1.7.1",
  certBag: "1.2.840.113549.1.12.10.1.3",
  x509Certificate: "1.2.840.113549.1.9.22.1",
  javaTrustedKeyUsage: "2.16.840.1.113894.746875.1.1",
  anyExtendedKeyUsage: "2.5.29.37.0",
} as const;

/** Writes into `certs` the CA, in each form that clients read, and the preload for Node. */
export function publishClientFiles(certs: string, caPem: string): void {
  // The public roots are for tunnels that are relayed unopened.
  const bundle = `${systemRoots().trimEnd()}\n${caPem}`;
  publish(join(certs, CLIENT_FILES.ca), caPem);
  publish(join(certs, CLIENT_FILES.bundle), bundle);
  publish(join(certs, CLIENT_FILES.javaTrustStore), javaTrustStore(bundle));
  publish(join(certs, CLIENT_FILES.nodePreload), readFileSync(new URL("../../assets/node-fetch.cjs", import.meta.url)));
}

/** Built on GnuTLS, as Debian's is, wget takes a CA from no variable: only from a file of settings. */
export function publishWgetrc(certs: string, certsAt: string): void {
  publish(join(certs, CLIENT_FILES.wgetrc(certsAt)), `ca_certificate = ${join(certsAt, CLIENT_FILES.bundle)}\n`);
}

function systemRoots(): string {
  const path = SYSTEM_BUNDLES.find(existsSync);
  return path ? readFileSync(path, "utf8") : process.getBuiltinModule("node:tls").rootCertificates.join("\n");
}

/** PKCS #12 (RFC 7292) with no password. Java trusts only the certificates that carry its own attribute. */
function javaTrustStore(bundle: string): Buffer {
  const wrapped = (type: string, bytes: Buffer): der.Der =>
    der.sequence(der.oid(type), der.explicit(0, der.octets(bytes)));
  const trusted = der.set(der.sequence(der.oid(OID.javaTrustedKeyUsage), der.set(der.oid(OID.anyExtendedKeyUsage))));
  const bagType = der.oid(OID.certBag);
  const bags = Array.from(bundle.matchAll(CERTIFICATE), ([, base64 = ""]) =>
    der.sequence(bagType, der.explicit(0, wrapped(OID.x509Certificate, Buffer.from(base64, "base64"))), trusted),
  );
  const safe = der.sequence(wrapped(OID.data, der.encode(der.sequence(...bags))));
  return der.encode(der.sequence(der.integer(Buffer.of(3)), wrapped(OID.data, der.encode(safe))));
}
