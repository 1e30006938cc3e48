import { filterHeaders, type Headers, header, headerValues, type Response } from "../http/message.ts";
import { methodOverrides } from "../rules/overrides.ts";
import { Refused } from "../rules/refusal.ts";
import { parseTarget, type Target, urlOf } from "../rules/target.ts";
import type { Facts } from "../rules/types.ts";
import { findSecrets, type Needles } from "../secrets/needles.ts";
import type { AgentRequest } from "./request.ts";
import type { Upload } from "./upload.ts";

/** One request of an exchange, as the caller would have written it. Nothing that Postern injects is in it. */
export interface Hop {
  readonly method: string;
  readonly target: Target;
  readonly headers: Headers;
  readonly upload?: Upload | undefined;
  readonly length?: number | undefined;
  readonly secretInLocation?: boolean;
}

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const OF_THE_BODY = /^(?:content-.*|digest|x-http-method.*|x-method-override)$/;
/** Any other header of the caller's may be a key or an account's name, meant for the first origin alone. */
const FOR_ANY_ORIGIN =
  /^(?:accept(?:-.*)?|cache-control|content-(?:type|encoding|language|md5|range)|git-protocol|if-.*|pragma|range|sec-websocket-.*|te|user-agent)$/;

export function factsOf({ caller, wire }: AgentRequest, { method, target, headers, secretInLocation }: Hop): Facts {
  const overrides = methodOverrides(headers, target.path);
  const pick = header(headers, "postern-credential");
  const websocket = wire === "websocket" || undefined;
  return { agent: caller.agent, method, target, overrides, pick, secretInLocation, websocket };
}

/** The request that a redirect asks for, if the response is one. It is not yet decided. */
export function redirectedHop(hop: Hop, { status, headers }: Response, secrets: readonly Needles[]): Hop | undefined {
  const locations = REDIRECTS.has(status) ? headerValues(headers, "location") : [];
  const location = locations[0];
  if (location === undefined) return undefined;
  const target = new Set(locations).size === 1 ? resolve(location, hop.target) : undefined;
  if (!target)
    throw new Refused("redirect_denied", "The redirect was not followed: it does not name one plain HTTP URL.");
  // Both as written and as it would be sent: parsing a URL drops tabs, and escapes other characters.
  const secretInLocation = findSecrets(secrets, Buffer.from(`${location}\n${urlOf(target)}`, "latin1")).length > 0;
  const sameOrigin = target.origin.text === hop.target.origin.text;
  const carried = sameOrigin ? hop.headers : filterHeaders(hop.headers, (name) => FOR_ANY_ORIGIN.test(name));
  // RFC 9110, 15.4.
  const becomesGet =
    status === 303
      ? hop.method !== "HEAD" && (hop.method !== "GET" || hop.length)
      : status < 303 && hop.method === "POST";
  if (becomesGet) {
    return {
      method: "GET",
      target,
      headers: filterHeaders(carried, (name) => !OF_THE_BODY.test(name)),
      secretInLocation,
    };
  }
  return { method: hop.method, target, headers: carried, upload: hop.upload, length: hop.length, secretInLocation };
}

/** The second resource that a WebDAV `COPY` or `MOVE` writes to (RFC 4918, 10.3). */
export function destinationOf({ method, target, headers }: Hop): Target | undefined {
  const destination = header(headers, "destination");
  if (destination === undefined) return undefined;
  const methods = [method, ...(methodOverrides(headers, target.path) ?? [])];
  if (!methods.includes("COPY") && !methods.includes("MOVE")) return undefined;
  const named = /^\/(?!\/)/.test(destination) ? { origin: target.origin, path: destination } : parseTarget(destination);
  if (!named) throw new Refused("bad_request", "Destination must be one absolute URL or path.");
  return named;
}

function resolve(location: string, base: Target): Target | undefined {
  const escaped = location.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
  const url = URL.parse(escaped, urlOf(base));
  if (!url) return undefined;
  url.hash = "";
  return parseTarget(url.href.replace(/^ws/, "http"));
}
