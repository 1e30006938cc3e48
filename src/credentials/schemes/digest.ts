import { hash, randomBytes, randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Headers } from "../../http/message.ts";
import type { DefinitionOf } from "../../rules/credential-definition.ts";
import { headerValue, type Outgoing, type Scheme, type SchemeContext, wholeBodyToSign } from "../scheme.ts";
import { type Challenge, challengesIn } from "./challenges.ts";
import { percentEncode } from "./percent.ts";

/** Strongest first, by their names in a challenge and in Node. */
const HASHES = [
  ["SHA-512-256", "sha512-256"],
  ["SHA-256", "sha256"],
  ["MD5", "md5"],
] as const;

/** A challenge that can be answered, and how often it has been. */
interface Nonce {
  readonly value: string;
  readonly realm: string;
  readonly opaque: string | undefined;
  readonly algorithm: string;
  readonly hash: string;
  readonly qop: "auth" | "auth-int";
  readonly userhash: boolean;
  uses: number;
}

/** RFC 7616. All text here is bytes, as in a header. */
export function digestScheme(definition: DefinitionOf<"digest">, context: SchemeContext): Scheme {
  const username = bytesOf(definition.username);
  const password = bytesOf(context.secret(definition.secret).reveal());
  // An echoed answer would let the agent guess the password offline, but not without the cnonce, so that is masked.
  const cnoncePrefix = headerValue(context.derived(randomBytes(12).toString("hex")));
  const latest = new LRUCache<string, Nonce>({ max: 1024 });
  // A retry answers its own challenge, though another request may since have met another realm on that origin.
  const forRetry = new WeakMap<Headers, Nonce>();

  function answer(request: Outgoing, nonce: Nonce, body?: Buffer): void {
    const digest = (...parts: string[]): string => hash(nonce.hash, Buffer.from(parts.join(":"), "latin1"));
    const count = (++nonce.uses).toString(16).padStart(8, "0");
    const cnonce = cnoncePrefix + randomUUID().slice(0, 8);
    const login = digest(username, nonce.realm, password);
    const key = /-sess$/i.test(nonce.algorithm) ? digest(login, nonce.value, cnonce) : login;
    const subject = digest(request.method, request.path, ...(body ? [hash(nonce.hash, body)] : []));
    const fields = [
      nonce.userhash ? `username="${digest(username, nonce.realm)}", userhash=true` : usernameField(username),
      `realm=${quoted(nonce.realm)}`,
      `nonce=${quoted(nonce.value)}`,
      `uri=${quoted(request.path)}`,
      `algorithm=${nonce.algorithm}`,
      `qop=${nonce.qop}`,
      `nc=${count}`,
      `cnonce="${cnonce}"`,
      `response="${digest(key, nonce.value, count, cnonce, nonce.qop, subject)}"`,
      ...(nonce.opaque === undefined ? [] : [`opaque=${quoted(nonce.opaque)}`]),
    ];
    request.headers.push("Authorization", `Digest ${fields.join(", ")}`);
  }

  return {
    headers: ["authorization"],
    inject(request): void | Promise<void> {
      const nonce = forRetry.get(request.callerHeaders) ?? latest.get(request.origin.text);
      forRetry.delete(request.callerHeaders);
      if (nonce?.qop === "auth-int") return wholeBodyToSign(request).then((body) => answer(request, nonce, body));
      if (nonce) answer(request, nonce);
    },
    challenged(request, headers): boolean {
      const offered = strongest(challengesIn(headers));
      if (!offered) return false;
      // The count of a nonce that is offered again goes on, or the server would see a replay.
      const known = latest.get(request.origin.text);
      const nonce = known?.value === offered.value && known.realm === offered.realm ? known : offered;
      latest.set(request.origin.text, nonce);
      forRetry.set(request.callerHeaders, nonce);
      return true;
    },
  };
}

/** Basic is never answered, nor Digest without `qop`, which lets the server choose all that is hashed. */
function strongest(challenges: readonly Challenge[]): Nonce | undefined {
  for (const [name, hash] of HASHES) {
    for (const { scheme, parameters } of challenges) {
      const [value, realm, opaque] = ["nonce", "realm", "opaque"].map((key) => parameters.get(key));
      const algorithm = parameters.get("algorithm") ?? "MD5";
      const qops = (parameters.get("qop") ?? "").toLowerCase().split(/[ ,]+/);
      const qop = (["auth", "auth-int"] as const).find((kind) => qops.includes(kind));
      if (scheme !== "digest" || algorithm.toUpperCase().replace(/-SESS$/, "") !== name) continue;
      if (!value || realm === undefined || !qop) continue;
      const userhash = parameters.get("userhash")?.toLowerCase() === "true";
      return { value, realm, opaque, algorithm, hash, qop, userhash, uses: 0 };
    }
  }
  return undefined;
}

function usernameField(username: string): string {
  return /^[ -~]*$/.test(username) ? `username=${quoted(username)}` : `username*=UTF-8''${percentEncode(username)}`;
}

function quoted(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&")}"`;
}

function bytesOf(text: string): string {
  return Buffer.from(text).toString("latin1");
}
