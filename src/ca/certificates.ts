import {
  createPublicKey,
  generateKeyPairSync,
  hash,
  type KeyObject,
  randomBytes,
  sign,
  X509Certificate,
} from "node:crypto";
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import * as der from "./der.ts";

export interface Authority {
  readonly key: KeyObject;
  readonly certificate: X509Certificate;
  /** Above an intermediate: its issuer, and so on up to the root. */
  readonly issuers: readonly X509Certificate[];
}

export const DAY = 86_400_000;
const AUTHORITY_LIFETIME = 3650 * DAY;
export const LEAF_LIFETIME = 7 * DAY;
/** For clients whose clock is behind. */
const BACKDATING = 2 * DAY;
const MAX_COMMON_NAME = 64;

const OID = {
  ecdsaWithSha256: "1.2.840.10045.4.3.2",
  sha256WithRsa: "1.2.840.113549.1.1.11",
  commonName: "2.5.4.3",
  organization: "2.5.4.10",
  subjectKeyId: "2.5.29.14",
  keyUsage: "2.5.29.15",
  subjectAltName: "2.5.29.17",
  basicConstraints: "2.5.29.19",
  authorityKeyId: "2.5.29.35",
  extendedKeyUsage: "2.5.29.37",
  serverAuth: "1.3.6.1.5.5.7.3.1",
} as const;

const SIGNS_CERTIFICATES_AND_CRLS = der.bits(Buffer.of(0b0000_0110), 1);
const SIGNS_HANDSHAKES = der.bits(Buffer.of(0b1000_0000), 7);

export function generateKeys(): { publicKey: KeyObject; privateKey: KeyObject } {
  return generateKeyPairSync("ec", { namedCurve: "P-256" });
}

/** The name follows from the key, so a second certificate for one key vouches for the same leaves as the first. */
export function createAuthority(privateKey: KeyObject = generateKeys().privateKey): Authority {
  const keyInfo = keyInfoOf(createPublicKey(privateKey));
  const subject = authorityName(keyInfo);
  const pem = signCertificate(privateKey, {
    issuer: subject,
    subject,
    keyInfo,
    lifetime: AUTHORITY_LIFETIME,
    extensions: [
      extension(OID.basicConstraints, der.sequence(der.TRUE, der.integer(Buffer.of(0))), "critical"),
      extension(OID.keyUsage, SIGNS_CERTIFICATES_AND_CRLS, "critical"),
    ],
  });
  return { key: privateKey, certificate: new X509Certificate(pem), issuers: [] };
}

/** Whether `createAuthority` made it, and not an operator. */
export function isOwn({ certificate }: Authority): boolean {
  return der.encode(subjectOf(certificate)).equals(der.encode(authorityName(keyInfoOf(certificate.publicKey))));
}

// Clients look an issuer up by name, so two installations must not share one.
function authorityName(keyInfo: der.Der): der.Der {
  return name(`Postern CA ${keyIdOf(keyInfo).toString("hex", 0, 4)}`);
}

/** Gives the function that certifies `publicKey` for one host, in PEM. An IPv6 address has no brackets. */
export function leafIssuer(authority: Authority, publicKey: KeyObject): (host: string) => string {
  const keyInfo = keyInfoOf(publicKey);
  const issuer = subjectOf(authority.certificate);
  const authorityKeyId = statedKeyId(authority.certificate) ?? keyIdOf(keyInfoOf(authority.certificate.publicKey));
  return (host) =>
    signCertificate(authority.key, {
      issuer,
      // Clients go by the alternative name, which has room for any host.
      subject: name(host.length <= MAX_COMMON_NAME ? host : "Postern leaf"),
      keyInfo,
      lifetime: LEAF_LIFETIME,
      extensions: [
        extension(OID.basicConstraints, der.sequence(), "critical"),
        extension(OID.keyUsage, SIGNS_HANDSHAKES, "critical"),
        extension(OID.extendedKeyUsage, der.sequence(der.oid(OID.serverAuth))),
        extension(OID.subjectAltName, der.sequence(alternativeName(host))),
        extension(OID.authorityKeyId, der.sequence(der.implicit(0, authorityKeyId))),
      ],
    });
}

interface Contents {
  readonly issuer: der.Der;
  readonly subject: der.Der;
  readonly keyInfo: der.Der;
  readonly lifetime: number;
  readonly extensions: readonly der.Der[];
}

/** RFC 5280, section 4.1. */
function signCertificate(key: KeyObject, { issuer, subject, keyInfo, lifetime, extensions }: Contents): string {
  const algorithm =
    key.asymmetricKeyType === "rsa"
      ? der.sequence(der.oid(OID.sha256WithRsa), der.NULL)
      : der.sequence(der.oid(OID.ecdsaWithSha256));
  const now = Date.now();
  const body = der.sequence(
    der.explicit(0, der.integer(Buffer.of(2))),
    // The first byte keeps the serial positive and its encoding minimal.
    der.integer(Buffer.concat([Buffer.of(0x40), randomBytes(16)])),
    algorithm,
    issuer,
    der.sequence(der.time(now - BACKDATING), der.time(now + lifetime)),
    subject,
    keyInfo,
    der.explicit(3, der.sequence(...extensions, extension(OID.subjectKeyId, der.octets(keyIdOf(keyInfo))))),
  );
  const certificate = der.encode(der.sequence(body, algorithm, der.bits(sign("sha256", der.encode(body), key))));
  const lines = certificate.toString("base64").replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n`;
}

function extension(id: string, value: der.Der, critical?: "critical"): der.Der {
  return der.sequence(der.oid(id), ...(critical ? [der.TRUE] : []), der.octets(der.encode(value)));
}

function name(commonName: string): der.Der {
  const part = (id: string, text: string): der.Der => der.set(der.sequence(der.oid(id), der.utf8(text)));
  return der.sequence(part(OID.organization, "Postern"), part(OID.commonName, commonName));
}

function alternativeName(host: string): der.Der {
  return isIP(host)
    ? der.implicit(7, Buffer.from(ipaddr.parse(host).toByteArray()))
    : der.implicit(2, Buffer.from(host));
}

function fieldsOf(certificate: X509Certificate): der.Der[] {
  return der.itemsOf(der.itemsOf(der.decode(certificate.raw))[0]);
}

function subjectOf(certificate: X509Certificate): der.Der {
  return fieldsOf(certificate)[5] as der.Der;
}

/** CAs derive their key ids in several ways, and a leaf must repeat its issuer's. */
function statedKeyId(certificate: X509Certificate): Buffer | undefined {
  const wanted = der.oid(OID.subjectKeyId).value;
  const extensions = der.itemsOf(der.itemsOf(fieldsOf(certificate).at(-1))[0]).map(der.itemsOf);
  const value = extensions.find(([id]) => id?.value === wanted)?.at(-1);
  return value && der.bytesOf(der.decode(der.bytesOf(value)));
}

function keyInfoOf(publicKey: KeyObject): der.Der {
  return der.decode(publicKey.export({ type: "spki", format: "der" }));
}

function keyIdOf(keyInfo: der.Der): Buffer {
  return hash("sha256", der.encode(keyInfo), "buffer").subarray(0, 20);
}
