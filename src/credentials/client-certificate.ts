import { createPrivateKey, X509Certificate } from "node:crypto";
import type { Secret } from "../secrets/secret.ts";

/** Both in PEM. The chain starts with the certificate for the key. */
export interface ClientCertificate {
  readonly chain: string;
  readonly key: Secret;
}

/** Checks the pair now, so that a wrong one is this record's fault and not a failed handshake later. */
export function clientCertificate(chain: Secret, key: Secret): ClientCertificate {
  const certificate = orFail("clientCert.cert is not a PEM certificate", () => new X509Certificate(chain.reveal()));
  const privateKey = orFail("clientCert.key is not an unencrypted PEM key", () => createPrivateKey(key.reveal()));
  if (!certificate.checkPrivateKey(privateKey)) throw new Error("clientCert.key is not the certificate's key");
  return { chain: chain.reveal(), key };
}

function orFail<T>(fault: string, parse: () => T): T {
  try {
    return parse();
  } catch {
    throw new Error(fault);
  }
}
