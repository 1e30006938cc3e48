import { setTimeout as sleep } from "node:timers/promises";
import { auditLog, RULES, SIZES } from "../audit-log.js";
import { DOMAIN } from "../lab.js";
import { launch, stop, waitFor } from "../processes.js";
import { MAIN } from "../proxies/postern.js";
import { median } from "../statistics.js";
import { peakMiB } from "../usage.js";

const QUERIES = {
  page: "exchanges?offset=50000",
  filter: `exchanges?agent=coder&host=api-8.${DOMAIN}`,
  search: "exchanges?q=items/4242",
  timeline: "timeline?",
  access: "access?",
};

async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function logIn(child) {
  const link = new URL(await waitFor(child, () => /console at (\S+)\n/.exec(child.output)?.[1]));
  const headers = {};
  async function call(path, body) {
    const response = await fetch(`${link.origin}/api/${path}`, { method: body ? "POST" : "GET", headers, body });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  }
  headers.authorization = `Bearer ${(await call("login", link.hash.slice(1))).token}`;
  return call;
}

const measureOn = (exchanges) => async (lab, workload) => {
  const args = [MAIN, "console", "--log", await auditLog(lab, exchanges), "--state", lab.folder()];
  const start = performance.now();
  const child = launch(lab.proxyCore, lab.node, args);
  try {
    const call = await logIn(child);
    while ((await call("status")).loading !== undefined) await sleep(50);
    const loaded = { proxy: "postern", value: (performance.now() - start) / 1000, unit: "s" };
    const { total, rows: last } = await call("exchanges");
    if (total !== exchanges) throw new Error(`the console has ${total} of ${exchanges} exchanges`);
    while (!(await call("status")).chain) await sleep(50);

    const rows = [];
    const add = (name, value) =>
      rows.push({ workload: `${workload.name} ${name}`, baseline: undefined, proxy: "postern", value, unit: "ms" });
    for (const [name, path] of Object.entries({ ...QUERIES, detail: `exchange?id=${last[0].exchange.id}` })) {
      const times = [];
      // Each round has another `since`, or the console would answer from its last selection.
      while (times.length < lab.rounds) times.push(await timed(() => call(`${path}&since=${900 + times.length}d`)));
      add(name, median(times));
    }
    add("rules", await timed(() => call("trial", RULES)));
    return [{ ...loaded, peakMiB: peakMiB(child.pid) }, ...rows];
  } finally {
    await stop(child);
  }
};

export default Object.entries(SIZES).map(([size, exchanges]) => ({
  name: `console-${size}`,
  about: `\`postern console\` reads and queries ${exchanges.toLocaleString("en")} exchanges`,
  baseline: size === "1m" ? "console-100k" : undefined,
  measure: measureOn(exchanges),
}));
