import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import tls, { type SecureContext } from "node:tls";
import { RulesError } from "../rules/errors.ts";
import type { Endpoint, Limits, Snapshot, UpstreamProxy } from "../rules/types.ts";
import type { Secret } from "../secrets/secret.ts";
import { errorCode } from "./call.ts";
import { createResolver, type Resolve } from "./resolver.ts";

const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

export interface Certificate {
  readonly chain: string;
  readonly key: Secret;
}

/** How one snapshot reaches the outside. */
export interface Network {
  /** Changes when connections made before can no longer stand for this snapshot. */
  readonly identity: string;
  readonly hosts: ReadonlyMap<string, readonly string[]>;
  readonly resolve: Resolve;
  readonly proxy: UpstreamProxy | undefined;
  readonly limits: Limits;
  /** Trusts the default roots and `upstream.ca`, and shows `certificate` to an origin that asks for one. */
  trust(certificate?: Certificate): SecureContext;
  /** Postern's own, which no rule can admit. */
  listeners(): readonly Endpoint[];
}

export function createNetwork(snapshot: Snapshot, listeners: () => readonly Endpoint[], before?: Network): Network {
  const { dns, upstream, limits } = snapshot;
  const { proxy } = upstream;
  const extraRoots = upstream.ca.flatMap(readCertificates);
  const settings = [extraRoots, dns.servers, proxy?.origin.text, proxy?.resolve, limits.responseHead];
  const contexts = new WeakMap<object, SecureContext>();
  const identity = hash("sha256", JSON.stringify(settings), "base64url").slice(0, 16);
  // Loading the roots takes tens of milliseconds, and a resolver has sockets, so a reload keeps both if it can.
  if (before?.identity === identity) return { ...before, hosts: dns.hosts, proxy, limits };
  return {
    identity,
    hosts: dns.hosts,
    resolve: createResolver(dns.servers),
    proxy,
    limits,
    trust(certificate): SecureContext {
      let context = contexts.get(certificate ?? contexts);
      if (!context) {
        const ca = extraRoots.length > 0 ? [...defaultRoots(), ...extraRoots] : undefined;
        context = tls.createSecureContext({ ca, cert: certificate?.chain, key: certificate?.key.reveal() });
        contexts.set(certificate ?? contexts, context);
      }
      return context;
    },
    listeners,
  };
}

/** Node's `ca` option replaces its defaults, and Node 20 cannot list them. */
function defaultRoots(): readonly string[] {
  if ("getCACertificates" in tls) return tls.getCACertificates("default");
  const extra = process.env.NODE_EXTRA_CA_CERTS;
  return [...(tls as typeof import("node:tls")).rootCertificates, ...(extra ? readCertificates(extra) : [])];
}

function readCertificates(path: string): string[] {
  let text: string;
  try {
    text = readFileSync(path, "utf8");
  } catch (error) {
    throw new RulesError(`${path}: this CA file cannot be read (${errorCode(error)}). Check upstream.ca.`);
  }
  const certificates = text.match(CERTIFICATE);
  if (!certificates) throw new RulesError(`${path}: this CA file holds no PEM certificate. Check upstream.ca.`);
  return certificates;
}
