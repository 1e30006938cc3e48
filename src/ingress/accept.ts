import type { Caller } from "../agents/logins.ts";
import { exchange } from "../exchange/exchange.ts";
import { turnAway } from "../exchange/journal.ts";
import type { Problem } from "../exchange/problem.ts";
import type { AgentRequest, Reply } from "../exchange/request.ts";
import type { Channel } from "../http/channel.ts";
import { contentLength, type Headers, header, headerValues, NO_HEADERS, type Wire } from "../http/message.ts";
import { type Refusal, Refused } from "../rules/refusal.ts";
import { parseOrigin, parseTarget, type Target } from "../rules/target.ts";
import type { Connection } from "./connection.ts";

/** A request as its protocol delivered it. HTTP/2's `:authority` is among the headers as one more `Host`. */
export interface Arrival {
  readonly wire: Wire;
  readonly method: string;
  /** The request target: a path, or an absolute URL. */
  readonly url: string;
  readonly headers: Headers;
  readonly body: Channel | undefined;
  /** What is wrong with it that only its own protocol can see. */
  readonly fault?: Refusal | undefined;
}

/** Identifies the agent, settles the one authority, and starts the request on its path. */
export function accept(connection: Connection, arrival: Arrival, reply: Reply): void {
  const { wire, method, headers, body } = arrival;
  let request: AgentRequest;
  try {
    const caller = identify(connection, headers);
    if (arrival.fault) throw Refused.from(arrival.fault);
    const target = settleTarget(connection, arrival);
    request = {
      caller,
      client: connection.client,
      wire,
      method,
      target,
      headers,
      body,
      length: contentLength(headers),
    };
  } catch (error) {
    reply.refuse(refuse(connection, error, arrival));
    body?.discard();
    return;
  }
  const place = connection.exchanges.add(reply.cancellation);
  const ended = (fault?: unknown): void => {
    if (fault) connection.gateway.onFault(fault);
    connection.exchanges.remove(place);
    body?.discard();
  };
  exchange(connection.gateway, request, reply).then(ended, ended);
}

export function identify(connection: Connection, headers: Headers): Caller {
  const { tunnel } = connection;
  return connection.identify(tunnel ? tunnel.authorization : header(headers, "proxy-authorization"));
}

/** Logs a refusal that comes before the rules, and gives its answer. */
export function refuse(
  connection: Connection,
  error: unknown,
  seen?: Pick<Arrival, "method" | "url" | "headers">,
): Problem {
  const { gateway, caller, client, tunnel } = connection;
  if (!(error instanceof Refused)) gateway.onFault(error);
  const refusal = error instanceof Refused ? error : badRequest("Postern could not read this request.");
  const url = tunnel && (!seen || seen.url.startsWith("/")) ? tunnel.origin.text + (seen?.url ?? "") : seen?.url;
  return turnAway(
    gateway,
    { caller, client, method: seen?.method, url, headers: seen?.headers ?? NO_HEADERS },
    refusal,
  );
}

export function badRequest(detail: string): Refused {
  return new Refused("bad_request", detail);
}

/** The CONNECT target, the TLS name, the URL and `Host` must all be one origin. */
function settleTarget({ tunnel }: Connection, { wire, url, headers }: Arrival): Target {
  const inTunnel = tunnel && (url.startsWith("/") || wire === "tunnel");
  const target = inTunnel ? { origin: tunnel.origin, path: url } : parseTarget(url.replace(/^ws/i, "http"));
  if (!target) {
    throw badRequest(
      tunnel
        ? "The request target must be a path that starts with a slash."
        : "This is a proxy: ask it for a whole http or https URL with no login in it, or use CONNECT.",
    );
  }
  const { origin } = target;
  const hosts = headerValues(headers, "host");
  if (wire !== "h2" && hosts.length > 1) throw badRequest("The request has more than one Host header.");
  let agree = !tunnel || (!tunnel.wrongName && tunnel.origin.text === origin.text);
  for (const host of hosts) {
    if (host === origin.authority) continue;
    const named = parseOrigin(origin.scheme, host);
    if (!named) throw badRequest("The Host header is not a host and port.");
    agree &&= named.text === origin.text;
  }
  if (agree) return target;
  throw new Refused(
    "authority_mismatch",
    "The CONNECT target, the TLS name and Host must name the same host and port.",
  );
}
