import { createPrivateKey, type KeyObject } from "node:crypto";
import { type JWTPayload, SignJWT } from "jose";

const CURVES: Record<string, string> = { prime256v1: "ES256", secp384r1: "ES384", secp521r1: "ES512" };
const BACKDATE_SECONDS = 60;
const LIFETIME_SECONDS = 8 * 60;

/** Reads a key now, so that a wrong one is found when the rules load, and gives what signs short-lived JWTs with it. */
export function jwtSigner(pem: string, keyId?: string): (claims: JWTPayload) => Promise<string> {
  const key = readKey(pem);
  const alg = key.asymmetricKeyType === "rsa" ? "RS256" : CURVES[key.asymmetricKeyDetails?.namedCurve ?? ""];
  if (!alg) throw new Error("its secret is neither an RSA key nor one on P-256, P-384 or P-521");
  return (claims) => {
    // A server whose clock is behind refuses what was issued in its future.
    const now = Math.floor(Date.now() / 1000);
    return new SignJWT({ ...claims, iat: now - BACKDATE_SECONDS, exp: now + LIFETIME_SECONDS })
      .setProtectedHeader({ alg, typ: "JWT", kid: keyId })
      .sign(key);
  };
}

function readKey(pem: string): KeyObject {
  try {
    // In a variable, line breaks are often written as \n.
    return createPrivateKey(pem.replaceAll("\\n", "\n"));
  } catch {
    throw new Error("its secret is not an unencrypted private key in PEM");
  }
}

/** By when a JWT that is signed now has expired. */
export function jwtExpiry(): number {
  return Date.now() + LIFETIME_SECONDS * 1000;
}
