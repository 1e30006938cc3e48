import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { toJSONSchema } from "zod";
import { parseRules } from "../../src/rules/load.ts";
import { rulesFile } from "../../src/rules/schema.ts";

const KEY = "credentials: { k: { type: bearer, secret: { env: K } } }\n";
const TOKEN = "ghp_16C7e42F292c6912E7710c8";
const bomb = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`).join("\n");

it.each([
  ["rules:\n  - origin: a.test\n    method: [GET]", /^r:4:5: .*Did you mean "methods"/],
  ["rules: []\nrules: []", /^r:3:1: .*repeated/],
  ["rules:\n  - *.a.test", /^r:3:5: .*quotes/],
  ["rules: [{ methods: GET }]", /"origin" is missing/],
  ["limits: { connectTimeout: 10 }", /with a unit/],
  [`a0: &a0 [x]\n${bomb}`, /expand too far/],
  [`${KEY}rules: [{ origin: "*.github.io", credential: k }]`, /different owners/],
  [`${KEY}rules: [{ origin: "http://a.test", credential: k }]`, /plain text/],
  [`${KEY}agents: { a: {}, b: {} }\nrules: [{ origin: a.test, credential: k }]`, /every agent/],
  ["agents: { a: { from: 10.0.0.0/8 }, b: { from: 10.1.1.1 } }", /overlaps/],
  ["rules: [{ origin: a.test, intercept: false }]\ndeny: [{ paths: /x }]", /hides the plaintext/],
  ["credentials: { k: { type: header, name: Host, secret: { env: K } } }", /frames or routes/],
])("refuses %j", (text, message) => expect(() => parseRules(`version: 1\n${text}`, "r")).toThrow(message));

it.each([TOKEN, `{ env: ${TOKEN} }`, `{ ${TOKEN} }`, `*${TOKEN}`])("does not repeat a secret typed as %s", (secret) => {
  const text = `version: 1\ncredentials: { k: { type: bearer, secret: ${secret} } }`;
  expect(() => parseRules(text, "r")).toThrow(/^r:2:(?!.*ghp_)/s);
});

it("reads a file with a BOM and CRLF like a clean one", () => {
  const text = readFileSync("rules/starter.yaml", "utf8");
  expect(parseRules(`\ufeff${text.replaceAll("\n", "\r\n")}`, "r").hash).toBe(parseRules(text, "r").hash);
});

it("ships a current JSON Schema (vitest --update rewrites it)", async () => {
  const schema = toJSONSchema(rulesFile, { io: "input", target: "draft-7" });
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot("../../rules/schema.json");
});
