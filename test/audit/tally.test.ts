import { expect, it } from "vitest";
import { createTally } from "../../src/audit/tally.ts";

it.each([
  [100, 100],
  [50_000, 4],
])("of refusals with URLs of %i characters, logs %i a second one by one", (length, admitted) => {
  const tally = createTally();
  const flood = Array.from({ length: 200 }, () => tally.admits({ agent: "flooder", url: "a".repeat(length) }, 100));
  expect(flood.filter(Boolean)).toHaveLength(admitted);
  expect(tally.admits({ agent: "bystander", url: "a" }, 100)).toBe(true);
});
