// The usual way to measure a workload: proxies take turns under the same load.
import { stop } from "./processes.js";
import { PROXIES } from "./proxies/index.js";
import { delays, summarise } from "./statistics.js";
import { cpuSeconds, peakMiB } from "./usage.js";

// V8's optimising compiler shares the proxy's one core, and takes several seconds to finish.
const WARM_UP_ROUNDS = 3;
// It starts on a function only after thousands of calls, however long those take.
const WARM_UP_REQUESTS = 20_000;
const LONGEST_WARM_UP_SECONDS = 45;
const RUN_ON_V8 = ["postern", "bare"];

/** Starts the workload's origin and these proxies, gives `use` a route through each, and takes it all down. */
export async function withRoutes(lab, workload, names, use) {
  const origin = await workload.origin(lab);
  const routes = [];
  try {
    for (const name of names) routes.push({ name, origin, ...(await PROXIES[name].start(lab, origin, workload)) });
    return await use(routes);
  } finally {
    await Promise.all(routes.map(({ child }) => stop(child)));
    await origin.close();
  }
}

/** Warms each route up, then has them take turns at `round(route, seconds)`. Gives each one's medians. */
export async function alternate(lab, routes, round) {
  const rounds = new Map(routes.map((route) => [route, []]));
  const named = (route, seconds) =>
    round(route, seconds).catch((cause) => Promise.reject(new Error(`${route.name}: ${cause.message}`, { cause })));
  for (const route of routes) {
    const seconds = lab.seconds * WARM_UP_ROUNDS;
    const { perSecond = 0 } = await named(route, seconds);
    const more = Math.min(WARM_UP_REQUESTS / perSecond, LONGEST_WARM_UP_SECONDS) - seconds;
    if (RUN_ON_V8.includes(route.name) && perSecond > 100 && more > 0) await named(route, more);
  }
  for (let count = 0; count < lab.rounds; count++) {
    for (const route of routes) rounds.get(route).push(await named(route, lab.seconds));
  }
  return routes.map((route) => ({ proxy: route.name, ...summarise(rounds.get(route)) }));
}

export function measureCost(lab, workload, names) {
  const unit = workload.bytes ? "MB/CPU s" : "CPU µs";
  return withRoutes(lab, workload, names, async (routes) => {
    const rows = await alternate(lab, routes, (route, seconds) => costOfRound(workload, route, seconds));
    return rows.map((row, index) => ({ unit, ...row, peakMiB: peakMiB(routes[index].child.pid) }));
  });
}

async function costOfRound(workload, route, length) {
  const clients = await workload.clients(route);
  try {
    // Connections to the origin are made before the clock starts.
    await Promise.all(clients.map((client) => client.request()));
    const cpuBefore = cpuSeconds(route.child.pid);
    const start = performance.now();
    const times = await repeat(clients, start + length * 1000);
    const seconds = (performance.now() - start) / 1000;
    const cpu = cpuSeconds(route.child.pid) - cpuBefore;
    const value = workload.bytes ? (times.length * workload.bytes) / 1e6 / cpu : (cpu * 1e6) / times.length;
    return { value, perSecond: times.length / seconds, busyPercent: (100 * cpu) / seconds, ...delays(times) };
  } finally {
    for (const client of clients) client.close();
  }
}

/** The last requests are waited for, so that the CPU time belongs to whole requests. */
async function repeat(clients, deadline) {
  const times = [];
  const loops = clients.map(async (client) => {
    let now = performance.now();
    do {
      const sent = now;
      await client.request();
      now = performance.now();
      times.push(now - sent);
    } while (now < deadline);
  });
  await Promise.all(loops);
  return times;
}
