import { LRUCache } from "lru-cache";
import { Cookie, CookieJar, cookieCompare, defaultPath, domainMatch, getPublicSuffix, pathMatch } from "tough-cookie";
import { withoutQuery } from "../http/message.ts";
import type { Origin, Target } from "../rules/target.ts";
import type { Limits } from "../rules/types.ts";
import { Needles } from "../secrets/needles.ts";
import { Secret } from "../secrets/secret.ts";

/** The cookies for one request. */
export interface Cookies {
  readonly header: string;
  /** The values that the agent must not see in the response. */
  readonly secrets: Needles;
}

/** One origin's cookies, longest path first, good until the jar changes or one of them expires. */
interface View {
  readonly cookies: readonly Cookie[];
  readonly expires: number;
  readonly byLongestPath: LRUCache<string, Cookies>;
}

const SHORTEST_SECRET_COOKIE = 16;
const SPECIAL_USE = { allowSpecialUseDomain: true };
const LONGEST_LIFE_SECONDS = 400 * 24 * 60 * 60;

/** An RFC 6265 cookie jar, with the limits and the later rules (RFC 6265bis) that tough-cookie leaves out. */
export class Jar {
  readonly #jar = new CookieJar();
  /** Least recently set first. */
  readonly #cookies = new Map<string, Cookie>();
  readonly #secrets = new WeakMap<Cookie, Secret>();
  readonly #views = new LRUCache<string, View>({ max: 64 });

  cookiesFor(target: Target): Cookies | undefined {
    if (this.#cookies.size === 0) return undefined;
    const view = this.#view(target.origin);
    const path = withoutQuery(target.path);
    const applies = (cookie: Cookie): boolean => pathMatch(path, cookie.path ?? "/");
    // The longest path that matches settles which others do.
    const longest = view.cookies.find(applies)?.path;
    if (!longest) return undefined;
    let cookies = view.byLongestPath.get(longest);
    if (!cookies) {
      cookies = this.#assemble(view.cookies.filter(applies));
      view.byLongestPath.set(longest, cookies);
    }
    return cookies;
  }

  /** Takes one `Set-Cookie` value. What a browser would ignore is ignored. Gives the keys that it touched. */
  store(line: string, target: Target, limits: Limits): string[] {
    const cookie = line.length <= limits.cookieSize ? Cookie.parse(line) : undefined;
    if (!cookie || (target.origin.scheme === "http" && this.#touchesSecure(cookie, target.origin))) return [];
    if (typeof cookie.maxAge === "number") {
      // tough-cookie counts Max-Age from the last use, so a cookie in use would never expire.
      cookie.expires = new Date(
        cookie.maxAge > 0 ? Date.now() + Math.min(cookie.maxAge, LONGEST_LIFE_SECONDS) * 1000 : 0,
      );
      cookie.maxAge = null;
    }
    if (!cookie.path?.startsWith("/")) cookie.path = defaultPath(withoutQuery(target.path));
    // RFC 6265, 5.3: an address, or a name like `wiki`, may name itself, which tough-cookie takes for a public suffix.
    if (cookie.domain === target.origin.host && !getPublicSuffix(cookie.domain, SPECIAL_USE)) cookie.domain = null;
    if (!this.#jar.setCookieSync(cookie, target.origin.text, { ignoreError: true })) return [];
    const key = `${cookie.domain};${cookie.path};${cookie.key}`;
    const touched = [key];
    this.put(key, cookie);
    if (expiryOf(cookie) <= Date.now()) this.put(key, undefined);
    for (const oldest of this.#cookies.keys()) {
      if (this.#cookies.size <= limits.jarCookies) break;
      this.put(oldest, undefined);
      touched.push(oldest);
    }
    return touched;
  }

  get(key: string): Cookie | undefined {
    return this.#cookies.get(key);
  }

  /** Sets or removes a cookie that some jar has already accepted. */
  put(key: string, cookie: Cookie | undefined): void {
    const old = this.#cookies.get(key);
    this.#cookies.delete(key);
    this.#views.clear();
    if (cookie) {
      this.#cookies.set(key, cookie);
      this.#jar.store.putCookie(cookie, () => {});
    } else if (old) this.#jar.store.removeCookie(old.domain, old.path, old.key, () => {});
  }

  /** Anyone on the path can forge a plain response, so one may neither set nor shadow a `Secure` cookie. */
  #touchesSecure(cookie: Cookie, origin: Origin): boolean {
    const domain = cookie.domain ?? origin.host;
    const shadows = (other: Cookie): boolean =>
      other.secure &&
      other.key === cookie.key &&
      Boolean(domainMatch(domain, other.domain) || domainMatch(other.domain, domain));
    return cookie.secure || [...this.#cookies.values()].some(shadows);
  }

  #view(origin: Origin): View {
    let view = this.#views.get(origin.text);
    if (!view || view.expires <= Date.now()) {
      const cookies = this.#jar
        .getCookiesSync(origin.text, { allPaths: true })
        .filter((cookie) => origin.scheme === "https" || !cookie.secure)
        .sort(cookieCompare);
      const expires = cookies.reduce((first, cookie) => Math.min(first, expiryOf(cookie)), Number.POSITIVE_INFINITY);
      view = { cookies, expires, byLongestPath: new LRUCache({ max: 16 }) };
      this.#views.set(origin.text, view);
    }
    return view;
  }

  #assemble(cookies: readonly Cookie[]): Cookies {
    const hidden = cookies.filter((cookie) => cookie.httpOnly && cookie.value.length >= SHORTEST_SECRET_COOKIE);
    const secrets = hidden.map((cookie) => {
      const value = Buffer.from(cookie.value.replace(/^"(.*)"$/, "$1"), "latin1").toString();
      const secret = this.#secrets.get(cookie) ?? new Secret(value);
      this.#secrets.set(cookie, secret);
      return secret;
    });
    return { header: cookies.map((cookie) => cookie.cookieString()).join("; "), secrets: new Needles(secrets) };
  }
}

export function expiryOf(cookie: Cookie): number {
  return cookie.expires instanceof Date ? cookie.expires.getTime() : Number.POSITIVE_INFINITY;
}
