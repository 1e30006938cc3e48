import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, it } from "vitest";
import { Budget } from "../../src/exchange/budget.ts";
import { Upload } from "../../src/exchange/upload.ts";
import { bodyFromPieces, readWhole } from "../../src/http/pieces.ts";
import { limits as limitsSchema } from "../../src/rules/limits.ts";

const SEEDED = { seed: 1, numRuns: 300 };
const piece = fc.uint8Array({ minLength: 1, maxLength: 20 }).map((bytes) => Buffer.from(bytes));
const size = fc.integer({ min: 1, max: 120 });
const cases = fc.record({ pieces: fc.array(piece), keptBody: size, agentMemory: size });

function uploadOf({ pieces, ...given }) {
  const [limits, budget, bytes] = [limitsSchema.parse(given), new Budget(), Buffer.concat(pieces)];
  const source = bodyFromPieces(
    (async function* () {
      yield* pieces;
    })(),
    { trailers: [] },
  );
  const upload = new Upload(source, true, "agent", limits, budget);
  const expectAllGivenBack = () => {
    upload.release();
    expect([given.agentMemory, 1].map((more) => budget.take("agent", more, limits))).toEqual([true, false]);
  };
  return { upload, bytes, expectAllGivenBack };
}

const readAll = (upload) => readWhole(upload.open(), Number.POSITIVE_INFINITY);

it("hashes large and small pieces in any order", async () => {
  const [small, large] = [Buffer.alloc(10, 1), Buffer.alloc(20_000, 2)];
  for (const pieces of [[large], [large, small], [small, large, small]]) {
    const { upload, bytes } = uploadOf({ pieces });
    await readAll(upload);
    expect(upload.sha256()).toBe(createHash("sha256").update(bytes).digest("hex"));
  }
});

it("passes on, counts and hashes every byte, whatever it can keep", async () => {
  const property = fc.asyncProperty(cases, async (given) => {
    const { upload, bytes, expectAllGivenBack } = uploadOf(given);
    expect(await readAll(upload)).toEqual(bytes);
    expect([upload.size, upload.sha256()]).toEqual([bytes.length, createHash("sha256").update(bytes).digest("hex")]);
    expectAllGivenBack();
  });
  await fc.assert(property, SEEDED);
});

it("starts again from the first byte if and only if all of it fits, wherever the first reader stopped", async () => {
  const property = fc.asyncProperty(cases, fc.nat(8), fc.boolean(), async (given, reads, midRead) => {
    const { upload, bytes, expectAllGivenBack } = uploadOf(given);
    const first = upload.open();
    for (let count = 0; count < reads; count++) await first.read();
    if (midRead) first.read().catch(() => {});
    const kept = await upload.keepWhole();
    expect(kept).toBe(bytes.length <= Math.min(given.keptBody, given.agentMemory));
    if (kept) expect([await readAll(upload), upload.size]).toEqual([bytes, bytes.length]);
    expectAllGivenBack();
  });
  await fc.assert(property, SEEDED);
});

it("gives an inspector all or nothing, and then sends those same bytes", async () => {
  const property = fc.asyncProperty(cases, size, async (given, limit) => {
    const { upload, bytes, expectAllGivenBack } = uploadOf(given);
    expect(await upload.whole(limit)).toEqual(bytes.length <= Math.min(limit, given.agentMemory) ? bytes : undefined);
    expect(await readAll(upload)).toEqual(bytes);
    expectAllGivenBack();
  });
  await fc.assert(property, SEEDED);
});
