import { createPrivateKey, X509Certificate } from "node:crypto";
import { join } from "node:path";
import { orStateError, StateError } from "../state/errors.ts";
import { createOnce } from "../state/files.ts";
import type { StateFolder } from "../state/folder.ts";
import { privatePem } from "../state/keys.ts";
import { type Authority, createAuthority } from "./certificates.ts";
import { publishClientFiles } from "./client-files.ts";

export type { Authority };

/** Loads the CA, made on first use, and brings the files that clients need in `certs/` up to date. */
export function loadAuthority(folder: StateFolder): Authority {
  // Key and certificate share a file, so that neither a race nor a crash can leave a pair that does not match.
  const path = join(folder.keys, "ca.key");
  const pem = createOnce(path, () => {
    const { key, certificate } = createAuthority();
    return privatePem(key) + certificate.toString();
  });
  const authority = orStateError(`${path} is damaged; restore it from a backup, or delete it to make a new CA`, () =>
    parseAuthority(pem),
  );
  const { validTo } = authority.certificate;
  if (Date.parse(validTo) <= Date.now()) {
    throw new StateError(`the CA in ${path} expired on ${validTo}; delete the file to make a new CA`);
  }
  publishClientFiles(folder.certs, authority.certificate.toString());
  return authority;
}

function parseAuthority(pem: string): Authority {
  const key = createPrivateKey(pem);
  const certificate = new X509Certificate(pem);
  if (!certificate.checkPrivateKey(key)) throw new Error("the key does not belong to the certificate");
  if (!certificate.verify(certificate.publicKey)) throw new Error("the certificate's signature is wrong");
  return { key, certificate };
}
