import { HOST } from "../lab.js";
import { alternate } from "../measure.js";
import { runToEnd } from "../processes.js";
import { configure, MAIN } from "../proxies/postern.js";
import { median } from "../statistics.js";

const RUNS_IN_A_ROUND = 3;

const timeOf = (args) => async (lab, workload) => {
  const env = configure(lab, { port: 443 }, workload);
  const rows = await alternate(lab, [{ name: "postern" }], async () => {
    const times = [];
    while (times.length < RUNS_IN_A_ROUND) {
      const start = performance.now();
      await runToEnd(lab.proxyCore, lab.node, args, env);
      times.push(performance.now() - start);
    }
    return { value: median(times) };
  });
  return rows.map((row) => ({ unit: "ms", ...row }));
};

const command = (name, ...args) => ({
  name,
  about: `the time of \`postern ${args[0]}\``,
  baseline: "start-node",
  measure: timeOf([MAIN, ...args]),
});

export default [
  { name: "start-node", about: "the time of `node -e 0`", measure: timeOf(["-e", "0"]) },
  command("start-help", "--help"),
  command("start-env", "env"),
  command("start-run", "run", "--", "true"),
  command("start-explain", "explain", "GET", `https://${HOST}/`),
];
