import fc from "fast-check";
import { expect, it } from "vitest";
import { decide } from "../../src/rules/decide.ts";
import { parseRules } from "../../src/rules/load.ts";
import { nearPath } from "../../src/rules/path-index.ts";
import { matchAnyReading, readPath } from "../../src/rules/paths.ts";
import { restore } from "../../src/rules/snapshot.ts";
import { parseTarget } from "../../src/rules/target.ts";

const snapshot = parseRules(
  `version: 1
rules:
  - { id: mcp, origin: a.test, paths: /mcp, methods: POST, mcp: { tools: get_*, methods: prompts/* } }
  - { id: gql, origin: a.test, paths: /gql, graphql: { fields: viewer } }
  - { id: out, origin: a.test, paths: /out, labels: { refuse: private }, limit: { requests: 2, per: 90s } }
  - { id: held, origin: a.test, paths: /held, methods: [GET, DELETE], approve: true }
  - { id: wide, origin: a.test, redirects: { origins: b.test } }
  - { id: home, origin: c.test, labels: { add: web }, limit: { requests: 1, per: 1m }, redirects: { origins: b.test } }
  - { id: wiki, origin: b.test, labels: { add: private }, approve: true, capture: true }`,
  "r",
);
const ask = (url, more = {}, previous = undefined, rules = snapshot) =>
  decide(rules, { agent: "default", method: "POST", target: parseTarget(`https://${url}`), ...more }, previous);
const gist = ({ allow, refuse, need }) => allow?.rule.id ?? refuse?.code ?? `need ${need}`;
const mcp = (methods, ...tools) => ({ mcp: { methods, tools } });
const graphql = (operation, ...fields) => ({ graphql: { operations: [operation], fields } });

it.each([
  ["/mcp", {}, "need mcp"],
  ["/mcp", mcp(["initialize", "tools/call", "prompts/get"], "get_a"), "mcp"],
  ["/mcp", mcp(["tools/call"], "get_a", "Get_a"), "body_denied"],
  ["/mcp", mcp(["resources/read"]), "body_denied"],
  ["/mcp", { mcp: { uninspectable: "cut" } }, "body_uninspectable"],
  ["/gql", {}, "need graphql"],
  ["/gql", graphql("query", "viewer", "__typename"), "gql"],
  ["/gql", graphql("query", "__schema"), "body_denied"],
  ["/gql", graphql("mutation", "viewer"), "body_denied"],
  ["/gql", { ...graphql("query"), websocket: true }, "body_uninspectable"],
  ["/gql", { ...graphql("query"), overrides: ["GET"] }, "body_uninspectable"],
  ["/out", {}, "need labels"],
  ["/out", { labels: ["web"] }, "out"],
  ["/out", { labels: ["web", "private"] }, "label_denied"],
  ...["/MCP", "/mcp/", "//mcp", "/%6dcp", "/mcp;a"].map((path) => [path, {}, "bad_request"]),
  ["/mcp", { overrides: ["PUT"] }, "bad_request"],
  ["/held", { overrides: ["DELETE"] }, "bad_request"],
  ["/held", { method: "HEAD" }, "bad_request"],
  ["/held", {}, "wide"],
  ["/mcpx", {}, "wide"],
])("judges %s %j as %s, and again from the recorded rules", (path, more, expected) => {
  for (const rules of [snapshot, restore(snapshot.recorded)]) {
    expect(gist(ask(`a.test${path}`, more, undefined, rules))).toBe(expected);
  }
});

it("holds a redirect to the guards of the rule that it lands on", () => {
  const { allow } = ask("a.test/");
  expect(allow.guards).toBeUndefined();
  expect(gist(ask("a.test/mcp", {}, allow))).toBe("need mcp");
  expect(gist(ask("a.test/MCP", {}, allow))).toBe("redirect_denied");
  expect(gist(ask("a.test/out", { labels: ["private"] }, allow))).toBe("label_denied");
  expect(ask("a.test/out", { labels: [] }, allow).allow.guards.limits).toEqual([
    { rule: "out", requests: 2, per: 90_000 },
  ]);
});

it("keeps a rule's labels on a redirect that leaves it, and counts its limit only at home", () => {
  const { allow } = ask("c.test/");
  expect(ask("c.test/2", {}, allow).allow.guards.limits).toHaveLength(1);
  expect(ask("b.test/", {}, allow).allow).toMatchObject({
    capture: true,
    guards: { addLabels: ["web", "private"], approve: true, limits: [] },
  });
});

it.each([
  ["rules: [{ origin: a.test, intercept: false, approve: true }]", /needs the plaintext/],
  ['rules: [{ origin: a.test, intercept: false }, { origin: "*", capture: true }]', /hides the plaintext/],
  ["rules: [{ origin: a.test, labels: {} }]", /is empty/],
  ["audit: { retention: 6m }", /m is minutes/],
])("refuses %j", (text, message) => expect(() => parseRules(`version: 1\n${text}`, "r")).toThrow(message));

it("finds by path every rule that a scan would, in order", () => {
  const path = (...items) => fc.array(fc.constantFrom(...items), { maxLength: 3 }).map((it) => `/${it.join("/")}`);
  const plain = ["a", "A", "b", "", "%61", "a%2fb", "a;b", "%20"];
  const globs = fc.array(path(...plain, "*", "**", "a*"), { minLength: 17, maxLength: 30 });
  const property = fc.property(globs, path(...plain), (patterns, text) => {
    const entries = patterns.map((pattern) => ({ paths: [pattern] }));
    const matching = (list) => list.filter(({ paths }) => matchAnyReading(paths)(readPath(text)));
    expect(matching(nearPath(entries, readPath(text)))).toEqual(matching(entries));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
