// `npm run bench`. docs/performance.md gives the method.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { resolve } from "node:path";
import { InvalidArgumentError, program } from "commander";
import { openLab } from "./lab.js";
import { measureCost } from "./measure.js";
import { stopAll } from "./processes.js";
import { PROXIES } from "./proxies/index.js";
import { loadWorkloads, plan } from "./registry.js";
import { table, withRatios } from "./report.js";

const PEERS = Object.keys(PROXIES);
const list = (text) => text.split(",").map((name) => name.trim());
const checked = (read, isValid, fault) => (text) => {
  if (!isValid(read(text))) throw new InvalidArgumentError(fault);
  return read(text);
};
const count = checked(Number, (value) => Number.isInteger(value) && value > 0, "Give a whole number above zero.");
const duration = checked(Number, (value) => Number.isFinite(value) && value > 0, "Give a number above zero.");
const peers = checked(list, (names) => names.every((name) => PEERS.includes(name)), `Choose from ${PEERS.join(", ")}.`);

const workloads = await loadWorkloads();
const options = program
  .name("npm run bench --")
  .option("--only <names>", "these workloads, and their baselines", list)
  .option("--proxies <names>", "the proxies to run", peers, PEERS)
  .option("--rounds <count>", "rounds after the warm-up", count, 3)
  .option("--seconds <seconds>", "the length of a round; the warm-up grows with it", duration, 1.5)
  .option("--node <path>", "the Node that runs Postern and the bare relay", process.execPath)
  .option("--profile <dir>", "write Postern's CPU profile for each workload here", (path) => resolve(path))
  .option("--json", "print JSON, with every round")
  .addHelpText(
    "after",
    `\nWorkloads:\n${workloads.map(({ name, about }) => `  ${name.padEnd(20)}${about}`).join("\n")}`,
  )
  .parse()
  .opts();

let interrupted = false;
for (const [signal, status] of Object.entries({ SIGHUP: 129, SIGINT: 130, SIGTERM: 143 })) {
  process.on(signal, async () => {
    interrupted = true;
    await stopAll();
    process.exit(status);
  });
}

async function main() {
  const planned = plan(workloads, options);
  if (planned.length === 0) throw new Error("none of these workloads runs on these proxies");
  const used = new Set(planned.flatMap(({ names }) => names));
  const setting = {
    cpu: cpus()[0].model,
    node: execFileSync(options.node, ["--version"], { encoding: "utf8" }).trim(),
    ...(used.has("squid") && { squid: PROXIES.squid.version() }),
    ...(used.has("mitmproxy") && { mitmproxy: PROXIES.mitmproxy.version() }),
    rounds: options.rounds,
    seconds: options.seconds,
  };
  const lab = openLab(options);
  const rows = [];
  const failures = [];
  for (const [index, { workload, names }] of planned.entries()) {
    const { name, about, baseline, measure = measureCost } = workload;
    console.error(`[${index + 1}/${planned.length}] ${name}: ${about}`);
    try {
      rows.push(...(await measure(lab, workload, names)).map((row) => ({ workload: name, baseline, ...row })));
    } catch (error) {
      if (!interrupted) console.error(`${name} failed: ${error.message}`);
      failures.push({ workload: name, error: error.message });
    }
    if (interrupted) return;
  }
  const results = withRatios(rows);
  const heading = Object.entries(setting).map((entry) => entry.join(" "));
  console.log(
    options.json
      ? JSON.stringify({ ...setting, results, failures }, null, 2)
      : `${heading.join(", ")}\n\n${table(results)}`,
  );
  if (failures.length > 0) process.exitCode = 1;
}

await main().catch((error) => program.error(`error: ${error.message}`, { exitCode: 2 }));
