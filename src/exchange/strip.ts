import { unescape as percentDecode } from "node:querystring";
import type { Scheme } from "../credentials/scheme.ts";
import { filterHeaders, type Headers, HOP_BY_HOP, header, listHeader, type Response } from "../http/message.ts";
import { Refused } from "../rules/refusal.ts";

/** Written anew for each connection. */
const FRAMING = new Set([...HOP_BY_HOP, "host", "content-length", "expect"]);

/** The caller's own credentials. */
const CREDENTIAL =
  /^(?:cookie2?|(?:.*-)?(?:authorization|authentication|api-?key|(?:api|auth|access|private|session|security|refresh|job|deploy|vault|consul|nomad|functions|subscription|application|secret|master|license|s3session|rapidapi|github|circle)-(?:token|key))|x-(?:token|key|auth|password|client-secret|jfrog-art-api|registry-auth|figma-token|npm-otp)|npm-otp)$/;

/** Headers that make a server, or a gateway before it, act on another host, path or client than the one judged. */
const REROUTING =
  /^(?:forwarded|x-forwarded(?:-.*)?|x-original-.*|x-rewrite-url|x-override-url|x-host|x-http-host-override|x-http-destinationurl|x-real-ip|x-envoy-original-.*|x-middleware-subrequest|x-matched-path|x-ms-original-url|proxy)$/;

type Kind = "framing" | "credential" | "forbidden" | "plain";

const kinds = new Map<string, Kind>();

/** CGI and its heirs read `X_API.Key` as `x-api-key`. */
function canonical(name: string): string {
  return name.replace(/[_.]/g, "-");
}

function kindOf(lowerCaseName: string): Kind {
  let kind = kinds.get(lowerCaseName);
  if (!kind) {
    const name = canonical(lowerCaseName);
    if (name === "proxy-authorization" || name.startsWith("postern-") || REROUTING.test(name)) kind = "forbidden";
    else if (FRAMING.has(name)) kind = "framing";
    else kind = CREDENTIAL.test(name) ? "credential" : "plain";
    if (kinds.size >= 1024) kinds.clear();
    if (name.length <= 64) kinds.set(lowerCaseName, kind);
  }
  return kind;
}

export function isCredentialHeader(name: string): boolean {
  return kindOf(name.toLowerCase()) === "credential";
}

/** The caller's headers that may go upstream. The names of those removed, framing aside, are added to `stripped`. */
export function stripRequest(
  headers: Headers,
  scheme: Scheme | undefined,
  callerAuth: boolean,
  stripped: string[],
): string[] {
  const nominated = listHeader(headers, "connection");
  const owned = (name: string): boolean =>
    scheme?.headers.some((own) => own.length === name.length && canonical(own) === canonical(name)) ?? false;
  let trailers = false;
  const kept = filterHeaders(headers, (name, value) => {
    const kind = kindOf(name);
    if (kind === "framing") {
      trailers ||= name === "te" && /\btrailers\b/i.test(value);
      return false;
    }
    const allowed = kind === "plain" || (kind === "credential" && callerAuth);
    if (allowed && !owned(name) && !nominated.includes(name)) return true;
    if (name !== "proxy-authorization" && !stripped.includes(name)) stripped.push(name);
    return false;
  });
  // gRPC servers insist on it.
  if (trailers) kept.push("te", "trailers");
  return kept;
}

/** Removes every parameter that a server could read as `name`. The others keep their order and spelling. */
export function stripParameter(path: string, name: string): string {
  const mark = path.indexOf("?");
  if (mark < 0) return path;
  const reading = (text: string): string => text.trim().toLowerCase().replace(/[ .]/g, "_");
  const isOther = (pair: string): boolean => {
    const written = reading(percentDecode((pair.split("=", 1)[0] as string).replaceAll("+", " ")));
    return written !== reading(name) && !written.startsWith(`${reading(name)}[`);
  };
  const kept = path
    .slice(mark + 1)
    .split("&")
    .flatMap((pair) => {
      // Some servers split at `;` too.
      const parts = pair.split(";").filter(isOther);
      return parts.length > 0 ? [parts.join(";")] : [];
    });
  return path.slice(0, mark + 1) + kept.join("&");
}

/** The response without what is Postern's to keep, or would lead the agent round it. */
export function stripResponse(response: Response, callerAuth: boolean): Response {
  const { status, statusText, body } = response;
  // A client would answer it with its token for Postern.
  if (status === 407) throw new Refused("upstream_failed", "The origin asked for a proxy login, which is not relayed.");
  if ((header(response.headers, "transfer-encoding")?.toLowerCase() || "chunked") !== "chunked") {
    throw new Refused("upstream_failed", "The origin used a transfer coding other than chunked.");
  }
  const nominated = listHeader(response.headers, "connection");
  const headers = filterHeaders(
    response.headers,
    (name, value) => reachesAgent(name, value, callerAuth) && !nominated.includes(name),
  );
  return { status, statusText, headers, body };
}

/** Whether a header or trailer of a response is passed on. */
export function reachesAgent(name: string, value: string, callerAuth: boolean): boolean {
  if (name === "set-cookie" || name === "set-cookie2") return callerAuth;
  // An origin must not pass its answer off as a refusal.
  if (name === "proxy-status") return !/postern/i.test(value);
  return name !== "alt-svc" && !HOP_BY_HOP.includes(name);
}
