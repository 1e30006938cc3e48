import { readFileSync } from "node:fs";
import { auditLog, SIZES } from "../audit-log.js";
import { runToEnd } from "../processes.js";
import { MAIN } from "../proxies/postern.js";

const MAX_MIB = 300;
// Once a command has ended, /proc no longer has its peak.
const REPORT_PEAK = `data:text/javascript,import { readFileSync, writeFileSync } from "node:fs";
  process.on("exit", () => writeFileSync(process.env.PEAK_FILE, readFileSync("/proc/self/status")));`;

function command(name, size, args, { maxSeconds, baseline } = {}) {
  async function measure(lab) {
    const log = await auditLog(lab, SIZES[size]);
    const state = lab.folder();
    const env = { PEAK_FILE: `${state}/peak` };
    const start = performance.now();
    await runToEnd(
      lab.proxyCore,
      lab.node,
      ["--import", REPORT_PEAK, MAIN, ...args, "--log", log, "--state", state],
      env,
    );
    const value = (performance.now() - start) / 1000;
    const peakMiB = /VmHWM:\s*(\d+)/.exec(readFileSync(env.PEAK_FILE, "utf8"))[1] / 1024;
    if (maxSeconds && (value > maxSeconds || peakMiB > MAX_MIB)) {
      throw new Error(
        `${value.toFixed(1)} s and ${peakMiB.toFixed()} MiB: the most is ${maxSeconds} s and ${MAX_MIB} MiB`,
      );
    }
    return [{ proxy: "postern", value, unit: "s", perSecond: SIZES[size] / value, peakMiB }];
  }
  const about = `\`postern ${args.join(" ")}\` on ${SIZES[size].toLocaleString("en")} exchanges`;
  return { name: `${name}-${size}`, about, baseline, measure };
}

const scaling = (name, args, maxSeconds) => [
  command(name, "100k", args),
  command(name, "1m", args, { maxSeconds, baseline: `${name}-100k` }),
];

export default [
  ...scaling("verify", ["audit", "verify"], 10),
  ...scaling("replay", ["audit", "replay", "--changed"], 20),
  command("show", "1m", ["audit", "show", "--json"]),
  command("summary", "1m", ["audit", "summary"]),
  command("export", "1m", ["audit", "export", "--format", "csv"]),
  command("learn", "1m", ["learn"]),
];
