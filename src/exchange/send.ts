import type { Call } from "../audit/entries.ts";
import type { Generation } from "../credentials/generation.ts";
import type { Outgoing } from "../credentials/scheme.ts";
import type { Route } from "../egress/dial.ts";
import type { ProxyLogin } from "../egress/upstream-proxy.ts";
import type { Cancellation } from "../http/cancellation.ts";
import { headerValues, type Response } from "../http/message.ts";
import { offerOnlyReadable } from "../masking/response.ts";
import type { Origin } from "../rules/target.ts";
import type { AddressPolicy, Grant } from "../rules/types.ts";
import { Secret } from "../secrets/secret.ts";
import type { Gateway, Setup } from "./gateway.ts";
import type { Hop } from "./hop.ts";
import type { Journal } from "./journal.ts";
import type { AgentRequest } from "./request.ts";
import { isCredentialHeader, stripParameter, stripRequest } from "./strip.ts";

/** What all the hops of one exchange share. */
export interface Passage {
  readonly gateway: Gateway;
  readonly setup: Setup;
  readonly request: AgentRequest;
  readonly journal: Journal;
  /** The one generation that it is bound to, if its rule has a credential. */
  readonly generation: Generation | undefined;
}

/** Strips, then injects, then sends one granted hop in its own record's pool, and fills that record's jar. */
export async function send(
  passage: Passage,
  grant: Grant,
  hop: Hop,
  fresh: boolean,
  cancellation: Cancellation,
): Promise<Response> {
  const { gateway, setup, request, journal } = passage;
  const { method, target } = grant;
  const { agent, session } = request.caller;
  const call = journal.call();
  const generation = grant.credential === undefined ? undefined : passage.generation;
  const account = generation?.accountOf(agent, session);
  const scheme = generation?.scheme;

  const headers = stripRequest(hop.headers, passage.generation?.scheme, grant.callerAuth, journal.stripped);
  const path = scheme?.parameter ? stripParameter(target.path, scheme.parameter) : target.path;
  const outgoing: Outgoing = { method, origin: target.origin, path, headers };
  const cookies = account?.jar?.cookiesFor(target);

  if (request.wire !== "tunnel") journal.lookOutFor(setup.keyring.secretsAt(target.origin));
  if (generation && !setup.keyring.record(grant.credential as string).isLatest(generation))
    journal.lookOutFor(generation.needles);
  if (cookies) journal.lookOutFor(cookies.secrets);
  if (journal.secrets.length > 0) offerOnlyReadable(headers);

  if (cookies) headers.push("Cookie", cookies.header);
  call.cookies = cookies !== undefined;
  await scheme?.inject(outgoing);

  const route = setup.network.proxy
    ? await routeByProxy(setup, target.origin, grant.addresses, call)
    : directRoute(setup, target.origin, grant.addresses);
  // Some logins (NTLM) belong to the connection, so one that carried a caller's own is not lent to another.
  const owner = account?.owner ?? (grant.callerAuth ? `caller:${JSON.stringify([agent, session])}` : "nobody");
  const pool = gateway.pools.of(owner, route);
  call.pool = pool.id;
  const sensitive = grant.callerAuth ? credentialNames(headers) : sensitiveNames(generation);
  const upstream = {
    method,
    path: outgoing.path,
    headers,
    sensitive,
    body: hop.upload?.open(),
    length: hop.length,
    wire: request.wire,
  };
  const response = await pool.send(route, upstream, fresh, call, cancellation);

  call.status = response.status;
  if (account?.jar) {
    for (const line of headerValues(response.headers, "set-cookie"))
      account.jar.store(line, target, setup.snapshot.limits);
  }
  return response;
}

function sensitiveNames(generation: Generation | undefined): string[] {
  if (!generation) return [];
  const { headers, parameter } = generation.scheme;
  return parameter ? ["cookie", ":path", ...headers] : ["cookie", ...headers];
}

function credentialNames(headers: readonly string[]): string[] {
  return headers.filter((name, i) => i % 2 === 0 && isCredentialHeader(name)).map((name) => name.toLowerCase());
}

function directRoute({ network }: Setup, origin: Origin, addresses: AddressPolicy): Route {
  return { network, origin, addresses, proxy: undefined, login: undefined };
}

async function routeByProxy(setup: Setup, origin: Origin, addresses: AddressPolicy, call: Call): Promise<Route> {
  const { proxy } = setup.network;
  const direct = directRoute(setup, origin, addresses);
  if (!proxy || proxy.bypasses(origin)) return direct;
  call.via = proxy.origin.text;
  return {
    ...direct,
    proxy,
    login: proxy.credential ? await proxyLogin(setup, proxy.credential, proxy.origin) : undefined,
  };
}

async function proxyLogin({ keyring }: Setup, credential: string, origin: Origin): Promise<ProxyLogin> {
  const { id, scheme } = await keyring.record(credential).current();
  const request: Outgoing = { method: "CONNECT", origin, path: "", headers: [] };
  await scheme.inject(request);
  return { id, authorization: new Secret(headerValues(request.headers, "authorization").join()) };
}
