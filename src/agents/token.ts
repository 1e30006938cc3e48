import { createHmac, timingSafeEqual } from "node:crypto";

/** Times are in milliseconds since the epoch. */
export interface Claims {
  readonly agent: string;
  readonly session: string;
  readonly issued: number;
  readonly expires: number;
}

const TOKEN_PREFIX = "pst1.";

// Half of HMAC-SHA-256 (as in RFC 4868), because some clients cut a proxy password off at 255 characters.
const SIGNATURE_BYTES = 16;
const TOKEN = /^(pst1\.[\w-]{1,2048})\.([\w-]{22})$/;

/** Gives `pst1.CLAIMS.SIGNATURE`, which needs no escaping in a URL. The claims are signed, not hidden. */
export function mintToken(key: Buffer, { agent, session, issued, expires }: Claims): string {
  const signed = TOKEN_PREFIX + Buffer.from(JSON.stringify([agent, session, issued, expires])).toString("base64url");
  return `${signed}.${signatureOf(key, signed)}`;
}

/** Gives the claims of a token that `key` signed, whether or not it has expired. */
export function readToken(key: Buffer, text: string): Claims | undefined {
  const [, signed, signature] = TOKEN.exec(text) ?? [];
  if (!signed || !signature) return undefined;
  // Compared as text, so that a token has one spelling: base64 leaves spare bits in its last character.
  if (!timingSafeEqual(Buffer.from(signature), Buffer.from(signatureOf(key, signed)))) return undefined;
  const claims = Buffer.from(signed.slice(TOKEN_PREFIX.length), "base64url").toString();
  const [agent, session, issued, expires] = JSON.parse(claims);
  return { agent, session, issued, expires };
}

function signatureOf(key: Buffer, signed: string): string {
  return createHmac("sha256", key).update(signed).digest().toString("base64url", 0, SIGNATURE_BYTES);
}
