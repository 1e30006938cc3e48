import { defineConfig } from "vitest/config";

const patience = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    // Tests spend much of their time waiting for other processes.
    maxWorkers: 3,
    projects: [
      { test: { ...patience, name: "node", include: ["test/**/*.test.ts"], exclude: ["test/programs/**"] } },
      { test: { ...patience, name: "programs", include: ["test/programs/**/*.test.ts"] } },
    ],
  },
});
