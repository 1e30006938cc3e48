// Each of these runs once, on a process of its own: a peak cannot be taken twice.
import { setTimeout as sleep } from "node:timers/promises";
import { MiB } from "../lab.js";
import { streamClient } from "../load/streams.js";
import { withRoutes } from "../measure.js";
import { bulkOrigin } from "../origins/node.js";
import { peakMiB, residentMiB } from "../usage.js";

const BYTES = 2048 * MiB;
const STALL_MS = 4000;

const growthDuring = (transfer) => (lab, workload, names) =>
  withRoutes(lab, workload, names, async ([route]) => {
    const client = await streamClient(route);
    await client.download("/1024", 1024);
    const before = residentMiB(route.child.pid);
    await transfer(client).finally(client.close);
    const peak = peakMiB(route.child.pid);
    return [{ proxy: route.name, value: peak - before, unit: "MiB added", peakMiB: peak }];
  });

const idle = (lab, workload, names) =>
  withRoutes(lab, workload, names, async ([{ name, child }]) => {
    await sleep(1000);
    return [{ proxy: name, value: residentMiB(child.pid), unit: "MiB", peakMiB: peakMiB(child.pid) }];
  });

const down = (stallMs) => growthDuring((client) => client.download(`/${BYTES}`, BYTES, { stallMs }));
const up = growthDuring((client) => client.upload(BYTES));
const slowOrigin = (lab) => bulkOrigin(lab, { stallMs: STALL_MS });

export default [
  { name: "memory-idle", about: "resident memory a second after the start", origin: bulkOrigin, measure: idle },
  { name: "memory-down", about: "memory added by 2 GiB down", origin: bulkOrigin, measure: down(0) },
  { name: "memory-down-slow", about: "2 GiB down to a slow agent", origin: bulkOrigin, measure: down(STALL_MS) },
  { name: "memory-up", about: "memory added by 2 GiB up", origin: bulkOrigin, measure: up },
  { name: "memory-up-slow", about: "2 GiB up to a slow origin", origin: slowOrigin, measure: up },
];
