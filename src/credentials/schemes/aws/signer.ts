import { createHmac, createSecretKey, hash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Secret } from "../../../secrets/secret.ts";

export const ALGORITHM = "AWS4-HMAC-SHA256";
export const EMPTY_HASH = hash("sha256", "");

/** Signs for one region and service, at one second. */
export interface Signer {
  readonly second: number;
  /** As in `X-Amz-Date`. */
  readonly time: string;
  readonly scope: string;
  sign(algorithm: string, subject: string): string;
}

/** Deriving a key takes four HMACs, so each is kept for its second. */
export function signersFor(secret: Secret): (region: string, service: string) => Signer {
  const signers = new LRUCache<string, Signer>({ max: 64 });
  return (region, service) => {
    const second = Math.floor(Date.now() / 1000);
    const place = `${region}/${service}`;
    let signer = signers.get(place);
    if (signer?.second !== second) {
      signer = createSigner(secret, second, place);
      signers.set(place, signer);
    }
    return signer;
  };
}

function createSigner(secret: Secret, second: number, place: string): Signer {
  const time = new Date(second * 1000).toISOString().replace(/[-:]|\.\d+/g, "");
  const scope = `${time.slice(0, 8)}/${place}/aws4_request`;
  let derived: Buffer = Buffer.from(`AWS4${secret.reveal().trim()}`);
  for (const part of scope.split("/")) derived = createHmac("sha256", derived).update(part).digest();
  const key = createSecretKey(derived);
  return {
    second,
    time,
    scope,
    sign: (algorithm, subject) =>
      createHmac("sha256", key).update(`${algorithm}\n${time}\n${scope}\n${subject}`).digest("hex"),
  };
}

/** The SHA-256 of text whose characters stand for bytes. */
export function hashOfBytes(bytes: string): string {
  return hash("sha256", Buffer.from(bytes, "latin1"));
}
