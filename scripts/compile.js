// Compiles src/ into dist/, a file for each file. Only dist/rules/zod.js takes in what it imports.
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { build } from "esbuild";

execSync("tsc", { stdio: ["ignore", process.stderr, process.stderr] });
await build({
  entryPoints: ["src/rules/zod.ts"],
  outfile: "dist/rules/zod.js",
  banner: { js: `/*! Includes zod.\n${readFileSync("node_modules/zod/LICENSE", "utf8")}*/` },
  bundle: true,
  format: "esm",
  target: "es2023",
});
