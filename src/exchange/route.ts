import type { Call } from "../audit/entries.ts";
import type { ClientCertificate } from "../credentials/client-certificate.ts";
import type { Route } from "../egress/dial.ts";
import type { ProxyLogin } from "../egress/upstream-proxy.ts";
import { header, NO_HEADERS } from "../http/message.ts";
import type { Origin } from "../rules/target.ts";
import type { AddressPolicy } from "../rules/types.ts";
import { Secret } from "../secrets/secret.ts";
import type { Setup } from "./gateway.ts";

/** The way to an origin: directly, or by the upstream proxy with its login. */
export function routeTo(
  setup: Setup,
  agent: string,
  origin: Origin,
  addresses: AddressPolicy,
  certificate: ClientCertificate | undefined,
  call: Call,
): Route | Promise<Route> {
  const { network } = setup;
  const proxy = network.proxy?.bypasses(origin) ? undefined : network.proxy;
  const route = { network, agent, origin, addresses, certificate, proxy, login: undefined };
  call.via = proxy?.origin.text;
  if (!proxy?.credential) return route;
  return proxyLogin(setup, proxy.credential, proxy.origin).then((login) => ({ ...route, login }));
}

/** The record is `basic` or `bearer`, which need no body and make no call. */
async function proxyLogin({ keyring }: Setup, credential: string, origin: Origin): Promise<ProxyLogin> {
  const { id, scheme } = await keyring.record(credential).current();
  const headers: string[] = [];
  const never = (): Promise<never> => Promise.reject(new Error("a proxy login has no body and makes no call"));
  const rest = { body: undefined, length: undefined, callerHeaders: NO_HEADERS, wholeBody: never, call: never };
  await scheme.inject({ method: "CONNECT", origin, path: "", headers, ...rest });
  return { id, authorization: new Secret(header(headers, "authorization") ?? "") };
}
