import fc from "fast-check";
import { expect, it } from "vitest";
import { toJson } from "../../src/audit/json.ts";

it("writes what JSON.stringify does, whatever the text", () => {
  const text = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.string({ unit: fc.constantFrom('"', "\\", "\n", "\ud800", "a") }),
  );
  const leaf = fc.oneof(text, fc.double({ noNaN: true, noDefaultInfinity: true }), fc.boolean(), fc.constant(null));
  const flat = fc.record({ a: leaf, b: fc.option(leaf, { nil: undefined }), c: fc.array(leaf) });
  const same = (record) => void expect(toJson(record)).toBe(JSON.stringify(record));
  fc.assert(fc.property(fc.record({ one: flat, many: fc.array(flat), any: fc.dictionary(text, leaf) }), same), {
    seed: 7,
    numRuns: 500,
  });
});
