import fc from "fast-check";
import { expect, it } from "vitest";
import { stripParameter } from "../../src/exchange/strip.ts";

const SEEDED = { seed: 1, numRuns: 500 };
const value = fc.constantFrom("", "=", "=1", "=a+b%20c", "=api_key", "=%zz", "=a=b?c");
const spelling = fc.constantFrom(
  "api_key",
  "API_Key",
  "api%5Fkey",
  "%61pi_key",
  "api.key",
  "api+key",
  "+api_key",
  "api_key[]",
  "api_key%5Bx%5D",
);
const otherName = fc.constantFrom("q", "api_keys", "xapi_key", "api-key", "%", "a%26api_key");
const pairOf = (name) => fc.tuple(name, value).map((parts) => parts.join(""));
const [owned, other] = [pairOf(spelling), pairOf(otherName)];
const separator = fc.constantFrom("&", ";");
const pathOf = (pairs) => `/api_key=1?${pairs.flat().slice(1).join("")}`;

it("leaves a path without the parameter byte for byte", () => {
  const paths = fc.array(fc.tuple(separator, fc.oneof(other, fc.constant("")))).map(pathOf);
  fc.assert(
    fc.property(paths, (path) => stripParameter(path, "api_key") === path),
    SEEDED,
  );
});

it("removes every spelling of the parameter, and keeps the others in their order", () => {
  const entry = fc.oneof(
    fc.record({ pair: owned, keep: fc.constant(false) }),
    fc.record({ pair: other, keep: fc.constant(true) }),
  );
  const property = fc.property(fc.array(fc.tuple(separator, entry)), (entries) => {
    const stripped = stripParameter(pathOf(entries.map(([before, { pair }]) => [before, pair])), "api_key");
    const kept = entries.flatMap(([, { pair, keep }]) => (keep ? pair : []));
    expect(stripped.replaceAll(";", "&")).toBe(`/api_key=1?${kept.join("&")}`);
  });
  fc.assert(property, SEEDED);
});
