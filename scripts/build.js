// Builds dist/ from nothing. npm runs this on `npm ci`, on `npm pack`, and when it installs from a git URL.
import { execSync } from "node:child_process";
import { chmodSync, existsSync, rmSync } from "node:fs";

const run = (command) => execSync(command, { stdio: ["ignore", process.stderr, process.stderr] });

// A global install from a git URL comes here without the development dependencies.
if (!existsSync("node_modules/typescript")) run("npm ci --global=false --include=dev --ignore-scripts --no-audit");
rmSync("dist", { recursive: true, force: true });
run("node scripts/compile.js");
run("node scripts/build-console.js");
chmodSync("dist/cli/main.js", 0o755);
