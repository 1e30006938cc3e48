import { defineConfig } from "vitest/config";

const patience = { testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    projects: [
      { test: { ...patience, name: "node", include: ["test/**/*.test.ts"], exclude: ["test/programs/**"] } },
      { test: { ...patience, name: "programs", include: ["test/programs/**/*.test.ts"] } },
    ],
  },
});
