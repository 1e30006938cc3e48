import { expect, it, onTestFinished, vi } from "vitest";
import { Jar } from "../../src/credentials/jar.ts";
import { limits } from "../../src/rules/limits.ts";
import { parseTarget } from "../../src/rules/target.ts";
import { findSecrets } from "../../src/secrets/needles.ts";

const HOME = "https://www.shop.example/a/b?c=/d";

function jarWith(lines, from = HOME, given = {}) {
  const jar = new Jar();
  const store = (line, url = from) => jar.store(line, parseTarget(url), limits.parse(given));
  const cookies = (url = from) => jar.cookiesFor(parseTarget(url));
  for (const line of lines) store(line);
  return { store, cookies, sent: (url = from) => cookies(url)?.header };
}

it.each([
  ["k=v", "https://www.shop.example/a", true],
  ["k=v", "https://www.shop.example:8443/a/x", true],
  ["k=v", "https://www.shop.example/ab", false],
  ["k=v", "https://www.shop.example/?/a", false],
  ["k=v", "https://sub.www.shop.example/a", false],
  ["k=v; Path=/", "https://www.shop.example/x", true],
  ["k=v; Path=x", "https://www.shop.example/x", false],
  ["k=v; Domain=.SHOP.example", "https://api.shop.example/a", true],
  ["k=v; Domain=shop.example", "https://evilshop.example/a", false],
  ["k=v; Domain=other.example", "https://other.example/a", false],
  ["k=v; Domain=example", "https://other.example/a", false],
  ["k=v; Secure", "http://www.shop.example/a", false],
  ["k=v; Max-Age=0", HOME, false],
  ["k=v; Expires=Thu, 01 Jan 1970 00:00:00 GMT", HOME, false],
  ["k=v; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT", HOME, true],
  ["__Host-k=v; Secure; Path=/", HOME, true],
  ["__Host-k=v; Secure; Path=/; Domain=shop.example", HOME, false],
  ["__Secure-k=v", HOME, false],
])("given %j, sends it to %s: %s", (line, url, sends) => {
  expect(jarWith([line]).sent(url)).toBe(sends ? line.split(";")[0] : undefined);
});

it.each([
  ["https://one.github.io/", "k=v; Domain=github.io", "https://two.github.io/", undefined],
  ["https://192.0.2.1/", "k=v; Domain=192.0.2.1", "https://192.0.2.1/", "k=v"],
  ["https://[2001:db8::1]/", "k=v", "https://[2001:db8::1]/", "k=v"],
  ["https://wiki/", "k=v", "https://wiki/", "k=v"],
  ["https://wiki/", "k=v; Domain=wiki", "https://wiki/", "k=v"],
  ["https://localhost/", "k=v; Secure", "http://localhost/", undefined],
])("from %s takes %j, and sends %s %s", (from, line, url, header) => {
  expect(jarWith([line], from).sent(url)).toBe(header);
});

it("sends longer paths first, replaces a cookie in its place, and deletes one", () => {
  const { store, sent } = jarWith(["a=1; Path=/", "b=1; Path=/", "a=deep"]);
  expect(sent()).toBe("a=deep; a=1; b=1");
  store("a=2; Path=/");
  store("a=; Max-Age=-1");
  expect(sent()).toBe("a=2; b=1");
});

it("counts Max-Age from when it was set, however often it is sent", () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const { sent } = jarWith(["k=v; Max-Age=100"]);
  const later = () => vi.advanceTimersByTime(40_000) && sent();
  expect([later(), later(), later()]).toEqual(["k=v", "k=v", undefined]);
});

it("lets plain HTTP neither set, replace nor shadow a Secure cookie", () => {
  const { store, sent } = jarWith(["id=real; Secure; Path=/"]);
  for (const line of ["id=forged; Path=/", "id=forged; Domain=shop.example", "new=forged; Secure"]) {
    store(line, HOME.replace("https", "http"));
  }
  expect(sent()).toBe("id=real");
});

it("makes room by dropping the cookie that was set longest ago", () => {
  expect(jarWith(["a=1", "b=1", "a=2", "c=1"], HOME, { jarCookies: 2 }).sent()).toBe("a=2; c=1");
});

it("takes only a long HttpOnly value for a secret", () => {
  const values = ["hidden-0123456789", "short", "public-0123456789"];
  const { secrets } = jarWith([`a="${values[0]}"; HttpOnly`, `b=${values[1]}; HttpOnly`, `c=${values[2]}`]).cookies();
  expect(values.filter((value) => findSecrets([secrets], Buffer.from(value)).length > 0)).toEqual([values[0]]);
});
