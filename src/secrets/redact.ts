import { createHmac } from "node:crypto";
import { unescape as percentDecode } from "node:querystring";
import { findSecrets, type Needles } from "./needles.ts";

const SECRET_NAME =
  /token|secret|passw|passphrase|signature|credential|assertion|authoriz|api.?key|access.?key|(?:^|[^a-z])(?:key|sig|pwd|pass|auth|code|jwt|hmac|otp|session|sid)$|session.?id/i;
const PARAMETER = /([?#&;])([^?#&;=]*)=([^&]*?)(?=$|&|;[^;&=]*=)/g;
const AGENT_TOKEN = /pst1\.[\w.-]{20,}/g;
const USERINFO = /^(\w+:\/\/|)([^/?#]*)@/;
const STAND_IN = /^\[masked:\d+:[0-9a-f]+\]$/;

/** Makes text fit for the audit log. Equal secrets get equal stand-ins, which only the key's holder can test. */
export class Redactor {
  readonly #key: Buffer;

  constructor(fingerprintKey: Buffer) {
    this.#key = fingerprintKey;
  }

  /** Replaces known secrets and agents' tokens. */
  text(text: string, known: readonly Needles[]): string {
    const size = Buffer.byteLength(text);
    const bytes = known.some(({ shortest }) => size >= shortest) ? Buffer.from(text) : undefined;
    const spans = bytes && findSecrets(known, bytes);
    let result = text;
    if (bytes && spans?.length) {
      result = "";
      let done = 0;
      for (const [start, end] of spans.sort((a, b) => a[0] - b[0] || b[1] - a[1])) {
        if (start >= done) result += bytes.toString("utf8", done, start) + this.#standIn(bytes.subarray(start, end));
        done = Math.max(done, end);
      }
      result += bytes.toString("utf8", done);
    }
    return result.includes("pst1.") ? result.replace(AGENT_TOKEN, (token) => this.#standIn(token)) : result;
  }

  /** As `text`, and also a login in the URL and the values of query parameters whose names suggest a secret. */
  url(url: string, known: readonly Needles[]): string {
    let text = this.text(url, known);
    if (text.includes("@")) text = text.replace(USERINFO, (_, scheme, login) => `${scheme}${this.#standIn(login)}@`);
    const query = text.search(/[?#]/);
    if (query < 0) return text;
    const parameters = text.slice(query).replace(PARAMETER, (whole, mark: string, name: string, value: string) => {
      const hide = value !== "" && !STAND_IN.test(value) && SECRET_NAME.test(percentDecode(name));
      return hide ? `${mark}${name}=${this.#standIn(value)}` : whole;
    });
    return text.slice(0, query) + parameters;
  }

  #standIn(secret: string | Buffer): string {
    return `[masked:${secret.length}:${createHmac("sha256", this.#key).update(secret).digest("hex").slice(0, 12)}]`;
  }
}
