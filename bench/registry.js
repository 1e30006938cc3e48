// Each file in workloads/ exports a list of workloads. docs/performance.md describes their keys.
import { readdirSync } from "node:fs";

const FOLDER = new URL("workloads/", import.meta.url);

export async function loadWorkloads() {
  const modules = await Promise.all(readdirSync(FOLDER).map((file) => import(new URL(file, FOLDER))));
  return modules.flatMap((module) => module.default).map((workload) => ({ proxies: ["postern"], ...workload }));
}

/** The chosen workloads with the proxies to run each on, and their baselines, which come first. */
export function plan(workloads, { only = workloads.map(({ name }) => name), proxies }) {
  const planned = new Map();
  function add(name, wanted) {
    const workload = workloads.find((candidate) => candidate.name === name);
    if (!workload) throw new Error(`there is no workload "${name}": --help lists them`);
    const names = workload.proxies.filter((proxy) => wanted.includes(proxy));
    if (names.length === 0) return;
    if (workload.baseline && !planned.has(workload.baseline)) add(workload.baseline, ["postern"]);
    planned.set(name, { workload, names });
  }
  for (const name of only) add(name, proxies);
  return [...planned.values()];
}
