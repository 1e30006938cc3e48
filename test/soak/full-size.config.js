// `npm run soak` runs every trial at full size, one at a time. `npm run soak -- kill floods` picks some by file name.
// SOAK_SCALE=0.1 makes them a tenth as large, and SOAK_SEED repeats a run.
import { randomInt } from "node:crypto";
import { defineConfig } from "vitest/config";

const { SOAK_SCALE = "1", SOAK_SEED = String(randomInt(2 ** 31)) } = process.env;
if (!(Number(SOAK_SCALE) > 0)) throw new Error("SOAK_SCALE must be a number above 0, such as 0.1");
if (!/^\d+$/.test(SOAK_SEED)) throw new Error("SOAK_SEED must be a whole number");
console.log(`SOAK_SCALE=${SOAK_SCALE} SOAK_SEED=${SOAK_SEED}`);

export default defineConfig({
  test: {
    include: ["test/soak/*.test.ts", "test/programs/soak/*.test.ts"],
    env: { SOAK_SCALE, SOAK_SEED },
    fileParallelism: false,
    hookTimeout: 120_000,
    reporters: ["verbose"],
    disableConsoleIntercept: true,
  },
});
