// What the fault trials share. Each runs short and seeded among the tests, and at full size under `npm run soak`.
import { once } from "node:events";
import { readdirSync, readlinkSync } from "node:fs";
import { get } from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { MessageChannel, Worker } from "node:worker_threads";
import fc from "fast-check";
import { expect, it } from "vitest";
import { peakMiB, residentMiB } from "../../bench/usage.js";
import { certificateFor, cleanUp, launch, MAIN, readAnswer, startOrigin, startProxy, until } from "../support/index.ts";

const SCALE = Number(process.env.SOAK_SCALE ?? 0);
const CAP_MIB = 2048;
export const SEED = Number(process.env.SOAK_SEED ?? 7);

export const size = (short, full) => Math.max(short, Math.ceil(full * SCALE));
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const randomNumbers = (count, max) => fc.sample(fc.noBias(fc.nat(max)), { seed: SEED, numRuns: count });

/** `minutes` caps the full size. Descriptors and memory are read from /proc. */
export function trial(name, minutes, body) {
  const timeout = Math.max(2, SCALE && minutes * Math.max(1, SCALE)) * 60_000;
  it.runIf(process.platform === "linux")(name, { timeout }, body);
}

/** A figure of time or memory. Only `npm run soak` prints it, and holds it to `most`. */
export function figure(name, value, most = Infinity) {
  if (!SCALE) return;
  console.log(
    `    ${name}: ${Math.round(value * 10) / 10}${most === Infinity ? "" : ` (at most ${Math.round(most)})`}`,
  );
  expect.soft(value, name).toBeLessThanOrEqual(most);
}

/** A proxy that is killed if it passes the cap on memory, and fails the trial if it reports a fault of its own. */
export async function startWatched({ rules, ...options }) {
  const proxy = await startProxy({ ...options, rules: { admin: "127.0.0.1:0", ...rules } });
  let overCap = false;
  const watchdog = setInterval(() => {
    if (residentMiB(proxy.child.pid) > CAP_MIB) overCap = proxy.child.kill("SIGKILL");
  }, 1000);
  cleanUp(() => {
    clearInterval(watchdog);
    expect(overCap, `killed at ${CAP_MIB} MiB`).toBe(false);
    const faults = proxy.output.split("\n").filter((line) => /internal error|Warning: |^\s+at /.test(line));
    expect(faults.slice(0, 10)).toEqual([]);
  });
  return Object.assign(proxy, {
    resident: () => residentMiB(proxy.child.pid),
    peak: () => peakMiB(proxy.child.pid),
    descriptors: () => descriptorsOf(proxy.child.pid).length,
    sockets: () => descriptorsOf(proxy.child.pid).filter((target) => target.startsWith("socket:")).length,
    async admin(path) {
      const { url } = await until(() => proxy.log.findLast(({ msg }) => msg === "admin listening"));
      return readAnswer((await once(get(url + path, { agent: false }), "response"))[0]);
    },
    openExchanges: async () => Number(/^postern_open_exchanges (\d+)/m.exec((await proxy.admin("/metrics")).text)[1]),
  });
}

function descriptorsOf(pid) {
  return readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      return [];
    }
  });
}

/** An origin that counts its requests in `served`, and keeps none. */
export async function startBusyOrigin(handler = (_req, res) => res.end("ok"), options = {}) {
  const serve = (req, res) => {
    origin.requests.length = 0;
    origin.served++;
    handler(req, res);
  };
  const origin = Object.assign(await startOrigin(serve, { ...options, streaming: true }), { served: 0 });
  // Closing an idle connection races with its next request, which is a fault that the trials make on purpose.
  origin.server.keepAliveTimeout = 0;
  return origin;
}

export const eventually = (read, message = undefined) => expect.poll(read, { timeout: 20_000, interval: 50, message });

/** A refusal's code, another answer's status, or "broken". */
export const outcomeOf = (answer) =>
  answer.then(
    ({ code, status }) => code ?? status,
    () => "broken",
  );

/** Does `work(index)` `count` times, `width` at once, and counts what it gave. */
export async function repeat(count, width, work) {
  const results = {};
  let next = 0;
  const lane = async () => {
    while (next < count) {
      const result = await work(next++);
      results[result] = (results[result] ?? 0) + 1;
    }
  };
  await Promise.all(times(width, lane));
  return results;
}

/** Does `work(index)` again and again, `width` at once, until the function that it gives is called or the trial ends. */
export function keepDoing(width, work) {
  let [going, next] = [true, 0];
  const lanes = Promise.all(
    times(width, async () => {
      while (going) await work(next++);
    }),
  );
  lanes.catch(() => {});
  cleanUp(() => (going = false));
  return () => {
    going = false;
    return lanes;
  };
}

async function startThread(workerData) {
  const thread = new Worker(new URL("bystander.js", import.meta.url), { workerData, execArgv: [] });
  cleanUp(() => thread.terminate());
  return [thread, ...(await once(thread, "message"))];
}

/** An origin for the bystander, which answers however busy this thread is. */
export async function startCalmOrigin() {
  const [, port] = await startThread({ certificate: certificateFor("127.0.0.1") });
  const url = `https://127.0.0.1:${port}`;
  return { url, rule: () => ({ origin: url, addresses: ["127.0.0.1"] }) };
}

/** The agent "bystander" makes a new connection for each request while `trouble` lasts. None may fail or wait long. */
export async function besideBystander(proxy, urlOf, trouble) {
  const token = proxy.client({ agent: "bystander", ttl: 86_400_000 }).authorization;
  const [thread] = await startThread({ proxy: { uri: proxy.url, token, requestTls: { ca: proxy.ca } } });
  await eventually(async () => (await proxy.admin("/readyz")).status).toBe(200);
  const outcomes = new Set();
  let slowest = 0;
  const ask = async (index) => {
    const { port1, port2: port } = new MessageChannel();
    thread.postMessage({ url: urlOf(index), port }, [port]);
    const [{ outcome, ms }] = await once(port1, "message");
    port1.close();
    outcomes.add(outcome);
    slowest = Math.max(slowest, ms);
    await sleep(50);
  };
  const stop = keepDoing(1, ask);
  await trouble(() => ask("now")).finally(stop);
  expect([...outcomes], "what the bystander got").toEqual([200]);
  figure("bystander's slowest request, ms", slowest, 3000);
}

/** The log's exchanges one by one, since all of them may not fit in memory. */
export async function* exchangesOf(proxy) {
  const child = launch(process.execPath, [MAIN, "audit", "show", "--json"], { env: proxy.env });
  const closed = once(child, "close");
  child.stderr.resume();
  for await (const line of createInterface(child.stdout)) yield JSON.parse(line);
  expect((await closed)[0]).toBe(0);
}
