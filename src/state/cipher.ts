import { createCipheriv, createDecipheriv, createHmac, randomBytes } from "node:crypto";
import { StateUnavailable } from "./errors.ts";

/** Turns JSON into one line of base64url and back. Table and key are inside, so they are hidden and bound too. */
export interface Cipher {
  seal(value: unknown): string;
  open<T>(record: string): T;
}

const SALT_BYTES = 18;
const TAG_BYTES = 16;
// Each record has a key of its own, so no count of records wears one out, and the nonce can be constant.
const NONCE = Buffer.alloc(12);

/** A record opens with its random salt, which so serves as its id. */
export const ID_LENGTH = (SALT_BYTES / 3) * 4;

export function createCipher(fingerprintKey: Buffer): Cipher {
  const root = createHmac("sha256", fingerprintKey).update("\0postern shared state v1").digest();
  const keyFor = (salt: Buffer): Buffer => createHmac("sha256", root).update(salt).digest();
  return {
    seal(value: unknown): string {
      const salt = randomBytes(SALT_BYTES);
      const cipher = createCipheriv("aes-256-gcm", keyFor(salt), NONCE);
      const parts = [salt, cipher.update(JSON.stringify(value)), cipher.final(), cipher.getAuthTag()];
      return Buffer.concat(parts).toString("base64url");
    },
    open<T>(record: string): T {
      const bytes = Buffer.from(record, "base64url");
      try {
        const key = keyFor(bytes.subarray(0, SALT_BYTES));
        const decipher = createDecipheriv("aes-256-gcm", key, NONCE, { authTagLength: TAG_BYTES });
        decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
        const text = decipher.update(bytes.subarray(SALT_BYTES, -TAG_BYTES));
        decipher.final();
        return JSON.parse(text.toString());
      } catch {
        throw new StateUnavailable(
          "a record is damaged, or was written under another keys/fingerprint.key. Give --state the folder with the proxy's keys",
        );
      }
    },
  };
}
