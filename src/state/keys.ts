import { createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { orStateError, StateError } from "./errors.ts";
import { createOnce, publish } from "./files.ts";
import type { StateFolder } from "./folder.ts";

type Purpose = "token" | "fingerprint";

const SYMMETRIC_KEY = /^postern-(\w+)-key-v1:([0-9a-f]{64})$/;

/** Signs agents' tokens. */
export function loadTokenKey(folder: StateFolder): Buffer {
  return loadSymmetricKey(folder, "token");
}

/** Reads a copy of `keys/token.key`, and creates nothing. */
export function readTokenKey(path: string): Buffer {
  const text = orStateError(`cannot read the token key ${path}`, () => readFileSync(path, "utf8"));
  return parseSymmetricKey(text, "token", path);
}

/** Keys the hashes that stand for secrets. It is not derived from the token key, which job launchers hold. */
export function loadFingerprintKey(folder: StateFolder): Buffer {
  return loadSymmetricKey(folder, "fingerprint");
}

/** Signs the audit log's checkpoints. Its public half is kept in `certs/audit.pub`. */
export function loadAuditKey(folder: StateFolder): KeyObject {
  const path = join(folder.keys, "audit.key");
  const pem = createOnce(path, () => privatePem(generateKeyPairSync("ed25519").privateKey));
  const key = orStateError(`${path} is damaged; restore it from a backup, or delete it to sign with a new key`, () => {
    const parsed = createPrivateKey(pem);
    if (parsed.asymmetricKeyType !== "ed25519") throw new Error("not an Ed25519 key");
    return parsed;
  });
  publish(join(folder.certs, "audit.pub"), createPublicKey(key).export({ type: "spki", format: "pem" }));
  return key;
}

export function privatePem(key: KeyObject): string {
  return key.export({ type: "pkcs8", format: "pem" }).toString();
}

function loadSymmetricKey(folder: StateFolder, purpose: Purpose): Buffer {
  const path = join(folder.keys, `${purpose}.key`);
  const text = createOnce(path, () => `postern-${purpose}-key-v1:${randomBytes(32).toString("hex")}\n`);
  return parseSymmetricKey(text, purpose, path);
}

function parseSymmetricKey(text: string, purpose: Purpose, path: string): Buffer {
  const [, found, hex] = SYMMETRIC_KEY.exec(text.trim()) ?? [];
  if (found === purpose && hex) return Buffer.from(hex, "hex");
  throw new StateError(
    `${path} is not a Postern ${purpose} key; restore it from a copy, or delete keys/${purpose}.key to have a new one made`,
  );
}
