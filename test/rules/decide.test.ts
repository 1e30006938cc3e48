import fc from "fast-check";
import { expect, it } from "vitest";
import { credentialsAt, credentialsOf } from "../../src/rules/bindings.ts";
import { decide } from "../../src/rules/decide.ts";
import { compileGlob, matchesGlob } from "../../src/rules/globs.ts";
import { parseRules } from "../../src/rules/load.ts";
import { methodOverrides } from "../../src/rules/overrides.ts";
import { restore } from "../../src/rules/snapshot.ts";
import { parseTarget } from "../../src/rules/target.ts";

const snapshot = parseRules(
  `version: 1
credentials: { key: { type: bearer, secret: { command: [print, hunter2] } } }
rules:
  - { origin: [a.test, "*.amazonaws.com"], methods: [get], paths: [/r/**], credential: key, redirects: { origins: [b.test, "http://b.test"], max: 2 } }
  - { origin: pinned.test, intercept: false }
deny: [{ origin: [a.test, b.test], methods: GET, paths: /r/*/keys/** }]`,
  "rules.yaml",
);
const ask = (url, more = {}, previous = undefined, rules = snapshot) =>
  decide(rules, { agent: "default", method: "GET", target: parseTarget(url), ...more }, previous);
const gist = (verdict) => verdict.refuse?.code ?? verdict.allow.credential ?? "bare";

it.each([
  ...["/r", "/r/@a%2fb?x=/../"].map((path) => [path, {}, "key"]),
  ...["/R/x", "/rx"].map((path) => [path, {}, "no_rule"]),
  ...["..", "%2e%2E", "%252e.", "..;x", "..%2fa", "a\\..", "%c0%ae.", "é", "a#"].map((it) => [
    `/r/${it}`,
    {},
    "bad_request",
  ]),
  ...["x/KEYS", "x//keys/", "x/keys;a", "x%2fkeys", "a%2fb/%6beys", "x\\keys"].map((it) => [`/r/${it}`, {}, "denied"]),
  ["/r/x/keys", { method: "HEAD" }, "denied"],
  ["/r/x/keys", { method: "POST", overrides: ["GET"] }, "denied"],
  ["/r", { overrides: methodOverrides([], "/r?%5Fmethod=delete") }, "no_rule"],
  ["/r", { overrides: methodOverrides(["X_HTTP_Method", "put"], "/r") }, "no_rule"],
  ["/r", { method: "TRACE" }, "denied"],
  ["/r", { pick: "other" }, "denied"],
  ["/r", { agent: "gone" }, "proxy_auth_required"],
])("judges %s %j as %s, and again from the recorded rules", (path, more, expected) => {
  expect(gist(ask(`https://A.test.:443${path}`, more))).toBe(expected);
  expect(gist(ask(`https://a.test${path}`, more, undefined, restore(snapshot.recorded)))).toBe(expected);
});

it("records no secret's source", () => expect(JSON.stringify(snapshot.recorded)).not.toContain("hunter2"));

it("keeps a secret from a wildcard's hosts that have another owner", () => {
  expect(gist(ask("https://sts.amazonaws.com/r"))).toBe("key");
  expect(gist(ask("https://evil.s3.amazonaws.com/r"))).toBe("no_rule");
  expect(credentialsAt(snapshot, parseTarget("https://sts.amazonaws.com").origin)).toEqual(["key"]);
  expect(credentialsOf(snapshot, "default")).toEqual(["key"]);
});

it("admits tunnels, and only tunnels, by intercept: false", () => {
  const tunnel = (url) => gist(ask(url, { method: "CONNECT", target: { ...parseTarget(url), path: "" } }));
  expect([tunnel("https://pinned.test"), tunnel("https://a.test"), gist(ask("https://pinned.test"))]).toEqual([
    "bare",
    "no_rule",
    "no_rule",
  ]);
});

it("drops the credential for good when a redirect leaves the origin", () => {
  const first = ask("https://a.test/r").allow;
  expect(gist(ask("https://a.test/r/2", {}, first))).toBe("key");
  const back = ask("https://a.test/r", {}, ask("https://b.test/", {}, first).allow);
  expect(gist(back)).toBe("bare");
  expect(gist(ask("https://a.test/r", {}, back.allow))).toBe("redirect_denied");
  expect(gist(ask("https://b.test/", { secretInLocation: true }, first))).toBe("redirect_denied");
  for (const url of ["https://a.test/x", "https://c.test", "http://b.test", "https://b.test/r/x/keys"]) {
    expect(gist(ask(url, {}, first))).toBe("redirect_denied");
  }
});

it("matches globs as a regular expression would", () => {
  const list = (...items) => fc.array(fc.constantFrom(...items), { maxLength: 5 });
  const property = fc.property(list("a", "*", "**", "a*", "*b*a"), list("a", "b", "ab", "aba"), (glob, path) => {
    const source = glob.map((it) => (it === "**" ? "(/[^/]+)*" : `/${it.replaceAll("*", "[^/]*")}`)).join("");
    return matchesGlob(compileGlob(glob), path) === new RegExp(`^${source}$`).test(path.map((it) => `/${it}`).join(""));
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

it("reads the origin that URL reads", () => {
  const property = fc.property(fc.webUrl(), (url) => parseTarget(url).origin.text === new URL(url).origin);
  fc.assert(property, { seed: 1 });
});
