// Bundles the console's page into dist/console/web/. `npm run typecheck` checks its types.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

const licence = readFileSync("node_modules/preact/LICENSE", "utf8");

await build({
  entryPoints: ["app.tsx", "app.css", "index.html", "icon.svg"].map((name) => `src/console/web/${name}`),
  outdir: "dist/console/web",
  loader: { ".html": "copy", ".svg": "copy" },
  banner: { js: `/*! Includes Preact.\n${licence}*/` },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
});
