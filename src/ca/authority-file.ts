import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { privatePem } from "../state/keys.ts";
import type { Authority } from "./certificates.ts";
import { CERTIFICATE } from "./client-files.ts";

/** One CA in an installation's succession. */
export interface Term extends Authority {
  /** When it takes over from those before it. Until then clients are only told to trust it. */
  readonly signsFrom: number;
}

const HEADER = /^postern-ca-v(\d+) signs-from=(\S+)/;
const SMALLEST_RSA_BITS = 2048;

/** Key and certificates share a file, so that neither a race nor a crash can leave a pair that does not match. */
export function formatTerm({ key, certificate, issuers }: Authority, signsFrom: number): string {
  const header = `postern-ca-v1 signs-from=${new Date(signsFrom).toISOString()}\n`;
  return header + privatePem(key) + certificate + issuers.join("");
}

/** Plain PEM, without the header, signs from the start. */
export function parseTerm(text: string): Term {
  const [, version = "1", time] = HEADER.exec(text) ?? [];
  if (version !== "1") throw new Error("it was written by a newer version of Postern");
  const signsFrom = time === undefined ? 0 : Date.parse(time);
  if (Number.isNaN(signsFrom)) throw new Error("signs-from is not a time");
  return { ...parseAuthority(text, text), signsFrom };
}

/** Finds the key's certificate and its path to a root among `certificatesPem`, in any order. */
export function parseAuthority(keyPem: string, certificatesPem: string): Authority {
  const key = parseKey(keyPem);
  const all = Array.from(certificatesPem.matchAll(CERTIFICATE), ([pem]) => new X509Certificate(pem));
  if (all.length === 0) throw new Error("there is no certificate in PEM");
  const certificate = all.find((each) => each.checkPrivateKey(key));
  if (!certificate) throw new Error("the key does not belong to the certificate");
  if (!certificate.ca) throw new Error("the certificate is not a CA's: it needs CA:TRUE and keyCertSign");

  const issuers: X509Certificate[] = [];
  for (let last = certificate; !last.verify(last.publicKey); ) {
    const issuer = all.find((each) => !issuers.includes(each) && each.ca && last.verify(each.publicKey));
    if (!issuer) throw new Error(`the chain must reach a root, and lacks ${JSON.stringify(last.issuer)}`);
    issuers.push(issuer);
    last = issuer;
  }
  return { key, certificate, issuers };
}

/** What clients are given to trust. */
export function rootOf({ certificate, issuers }: Authority): X509Certificate {
  return issuers.at(-1) ?? certificate;
}

/** When the first certificate of the chain expires. */
export function endOf({ certificate, issuers }: Authority): number {
  return Math.min(...[certificate, ...issuers].map(({ validTo }) => Date.parse(validTo)));
}

function parseKey(pem: string): KeyObject {
  // OpenSSL would stop to ask for the passphrase.
  if (/BEGIN ENCRYPTED|4,ENCRYPTED/.test(pem)) throw new Error('the key is encrypted; decrypt it with "openssl pkey"');
  if (!pem.includes("PRIVATE KEY-----")) throw new Error("there is no private key in PEM");
  const key = createPrivateKey(pem);
  const bits = key.asymmetricKeyDetails?.modulusLength ?? 0;
  if (key.asymmetricKeyType === "ec" || (key.asymmetricKeyType === "rsa" && bits >= SMALLEST_RSA_BITS)) return key;
  throw new Error(`the key must be EC, or RSA of ${SMALLEST_RSA_BITS} bits or more`);
}
