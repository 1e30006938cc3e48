import fc from "fast-check";
import { expect, it } from "vitest";
import { takeJoined } from "../../src/http/join.ts";

it("gives every byte once and in order, wherever the pieces lie", () => {
  const pieces = fc.array(
    fc.record({ size: fc.constantFrom(1, 700, 16_384, 60_000), gap: fc.constantFrom(0, 0, 3), room: fc.nat(1) }),
    { maxLength: 12 },
  );
  const property = fc.property(pieces, (layout) => {
    const rooms = [0, 1].map(() => ({ bytes: Buffer.alloc(1 << 20), used: 0 }));
    const queue = layout.map(({ size, gap, room }, index) => {
      const place = rooms[room];
      place.used += gap + size;
      return place.bytes.subarray(place.used - size, place.used).fill(index + 1);
    });
    const whole = Buffer.concat(queue);
    const taken = [];
    while (queue.length > 0) taken.push(takeJoined(queue));
    expect(Buffer.concat(taken).equals(whole)).toBe(true);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

it("does not copy pieces that lie together", () => {
  const room = Buffer.alloc(100_000);
  const joined = takeJoined([room.subarray(0, 16_384), room.subarray(16_384, 32_768)]);
  expect([joined.length, joined.buffer === room.buffer]).toEqual([32_768, true]);
});
