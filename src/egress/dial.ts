import { isIP, type Socket } from "node:net";
import { Cancellation } from "../http/cancellation.ts";
import { Refused } from "../rules/refusal.ts";
import type { Origin } from "../rules/target.ts";
import type { AddressPolicy, UpstreamProxy } from "../rules/types.ts";
import { errorCode } from "./call.ts";
import { addressDenied, type CheckedAddress, checkAddresses } from "./checked.ts";
import type { Certificate, Network } from "./network.ts";
import { race } from "./socket.ts";
import { handshake, type SessionSlot, secure, type TlsSettings } from "./tls.ts";
import { type ProxyLogin, proxyFailed, tunnelThrough } from "./upstream-proxy.ts";

const NO_DESCRIPTOR = new Set(["EMFILE", "ENFILE"]);

/** Where one request may go, and by which way. */
export interface Route {
  readonly network: Network;
  /** Whose request it is. Lookups queue by agent. */
  readonly agent: string;
  readonly origin: Origin;
  readonly addresses: AddressPolicy;
  /** For mutual TLS. It belongs to the record that owns the pool. */
  readonly certificate: Certificate | undefined;
  /** Absent when the origin is dialled directly. */
  readonly proxy: UpstreamProxy | undefined;
  readonly login: ProxyLogin | undefined;
}

/** A connection to an origin, before any HTTP. */
export interface Link {
  readonly socket: Socket;
  /** Absent when the upstream proxy looked the name up. */
  readonly address: CheckedAddress | undefined;
}

/** Resolves, checks and dials. With `protocols`, it also starts TLS on an `https` origin. */
export async function dial(route: Route, protocols: string[] | undefined, slot: SessionSlot): Promise<Link> {
  const { network, origin } = route;
  const stop = new Cancellation();
  const timeout = (): void =>
    stop.cancel(new Refused("upstream_timeout", `${origin.authority} did not accept a connection in time.`));
  const timer = setTimeout(timeout, network.limits.connectTimeout);
  try {
    const secured = origin.scheme === "https" && protocols;
    const tls = secured ? { host: origin.host, context: network.trust(route.certificate), protocols, slot } : undefined;
    let link = await stop.race(route.proxy ? dialByProxy(route, route.proxy, stop) : dialDirectly(route, tls, stop));
    if (!tls) return link;
    if (route.proxy) link = { ...link, socket: secure(link.socket, tls) };
    await stop.race(handshake(link.socket).catch((error: Error) => Promise.reject(tlsFailed(origin, error))));
    return link;
  } catch (error) {
    stop.cancel(error as Error);
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

async function dialDirectly(route: Route, tls: TlsSettings | undefined, stop: Cancellation): Promise<Link> {
  const { origin, addresses } = route;
  const checked = await resolveAndCheck(route, origin, addresses);
  return race(checked, origin.port, tls, stop).catch((error: unknown) => {
    if (NO_DESCRIPTOR.has(errorCode(error))) throw outOfDescriptors();
    const detail = `${origin.authority} did not accept the connection. It may be down.`;
    throw new Refused("upstream_unreachable", detail, `${checked.join(", ")}: ${errorCode(error)}`);
  });
}

async function dialByProxy(route: Route, proxy: UpstreamProxy, stop: Cancellation): Promise<Link> {
  const { network, origin, addresses, login } = route;
  const open = async (host: string): Promise<Socket> =>
    tunnelThrough(await connectToProxy(route, proxy.origin, stop), host, origin.port, login);
  if (proxy.resolve === "proxy" && !knownAddresses(network, origin.host)) {
    if (addresses.confined) throw addressDenied("a credential confined to addresses cannot go by resolve: proxy");
    return { socket: await open(origin.host), address: undefined };
  }
  let failure: unknown;
  for (const address of await resolveAndCheck(route, origin, addresses)) {
    try {
      return { socket: await open(address), address };
    } catch (error) {
      stop.throwIfCancelled();
      failure = error;
    }
  }
  throw failure;
}

async function connectToProxy(route: Route, proxy: Origin, stop: Cancellation): Promise<Socket> {
  try {
    const { scheme, host, port } = proxy;
    const tls = scheme === "https" ? { host, context: route.network.trust(), protocols: ["http/1.1"] } : undefined;
    const { socket } = await race(await resolveAndCheck(route, proxy, undefined), port, tls, stop);
    if (tls) await handshake(socket);
    return socket;
  } catch (error) {
    throw proxyFailed(error instanceof Refused ? error.message : errorCode(error));
  }
}

async function resolveAndCheck(
  { network, agent }: Route,
  origin: Origin,
  policy: AddressPolicy | undefined,
): Promise<CheckedAddress[]> {
  const answers = knownAddresses(network, origin.host) ?? (await network.resolve(origin.host, agent));
  return checkAddresses(answers, origin.port, policy, network.listeners());
}

function knownAddresses(network: Network, host: string): readonly string[] | undefined {
  return isIP(host) ? [host] : network.hosts.get(host);
}

function outOfDescriptors(): Refused {
  const detail = "Postern cannot open another connection now. Close some, or try again later.";
  return new Refused("overloaded", detail, "no file descriptor is left; raise the limit on open files");
}

function tlsFailed(origin: Origin, error: Error): Refused {
  const detail = `No trusted TLS connection to ${origin.authority} could be made (${errorCode(error)}). An operator can add a private CA with "upstream.ca".`;
  return new Refused("upstream_tls", detail, `TLS failed: ${error.message}`);
}
