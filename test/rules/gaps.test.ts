import { expect, it } from "vitest";
import { gapsInDeny } from "../../src/rules/gaps.ts";
import { parseRules } from "../../src/rules/load.ts";

const gaps = (rules, deny) => {
  const { policy } = parseRules(JSON.stringify({ version: 1, agents: { a: {}, b: {} }, rules, deny }), "rules.yaml");
  return gapsInDeny(policy).map(({ origin }) => origin.text);
};

it.each([
  [["*", "http://*"], ["evil.test"], ["http://evil.test"]],
  [["*:8443", "evil.test:8443"], ["evil.test"], ["https://evil.test:8443"]],
  [["http://a.evil.test:81"], ["*.evil.test"], ["http://a.evil.test:81"]],
  [["http://*"], ["*.evil.test"], ["http://*.evil.test"]],
  [["http://*"], ["[2001:db8::1]"], ["http://[2001:db8::1]"]],
  [[{ origin: "a.test", redirects: { origins: ["*:8443"] } }], ["evil.test"], ["https://evil.test:8443"]],
  [["http://*"], ["evil.test", { origin: "http://evil.test", methods: ["POST"] }], ["http://evil.test"]],
])("finds that %j get round the denial of %j", (rules, deny, open) => expect(gaps(rules, deny)).toEqual(open));

it.each([
  [["*"], ["evil.test"]],
  [["http://good.test"], ["evil.test"]],
  [["*"], ["http://*"]],
  [["http://*"], [{ paths: ["/admin"] }]],
  [["http://*"], ["evil.test", "http://evil.test"]],
  [["http://*"], [{ origin: ["evil.test", "http://evil.test"], paths: ["/admin"] }]],
  [[{ origin: "http://*", agents: ["a"] }], [{ origin: "evil.test", agents: ["b"] }]],
  [[{ origin: "http://*", methods: ["GET"] }], [{ origin: "evil.test", methods: ["POST"] }]],
])("finds no gap between %j and the denial of %j", (rules, deny) => expect(gaps(rules, deny)).toEqual([]));
