import { expect, it } from "vitest";
import { inTurn } from "../../src/ingress/turns.ts";

it("does all of an agent's work in order, and another's without waiting for it", async () => {
  const done = [];
  const numbers = Array.from({ length: 100 }, (_, index) => index);
  for (const number of numbers) inTurn("flooder", () => done.push(number));
  setImmediate(() => inTurn("bystander", () => done.push("bystander")));
  await expect.poll(() => done.length).toBe(101);
  expect(done.indexOf("bystander")).toBeLessThan(20);
  expect(done.filter(Number.isInteger)).toEqual(numbers);
});
