// Every program that a run starts, so that each can be ended by its id.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect, createServer } from "node:net";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const running = new Set();

/** A program's path. Servers live in sbin, which an ordinary user's PATH may lack. */
export function findProgram(name, debianPackage, folders = ["/usr/sbin"]) {
  const paths = [...process.env.PATH.split(delimiter), ...folders].map((folder) => join(folder, name));
  const path = paths.find((candidate) => existsSync(candidate));
  if (!path) throw new Error(`${name} was not found: install it (on Debian, the package ${debianPackage})`);
  return path;
}

export function pinSelf(core) {
  execFileSync(findProgram("taskset", "util-linux"), ["-apc", String(core), String(process.pid)]);
}

/** Starts a program on one core, with only PATH inherited. `output` is the end of what it wrote. */
export function launch(core, program, args, env = {}) {
  const child = spawn(findProgram("taskset", "util-linux"), ["-c", String(core), program, ...args], {
    // A system's own OpenSSL settings may prefer dearer curves, for some proxies and not for others.
    env: { PATH: process.env.PATH, OPENSSL_CONF: "/dev/null", ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  child.output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      child.output = (child.output + chunk).slice(-16_384);
    });
  }
  running.add(child);
  return child.on("exit", () => running.delete(child));
}

/** Runs a program to its end, and gives what it wrote. */
export async function runToEnd(core, program, args, env) {
  const child = launch(core, program, args, env);
  const [status] = await once(child, "close");
  if (status !== 0) throw new Error(`${program} ${args.join(" ")} exited with ${status}:\n${child.output}`);
  return child.output;
}

/** Asks first, so that a profile is written and helpers are taken down. */
export async function stop(child) {
  if (!running.has(child)) return;
  const insist = setTimeout(() => child.kill("SIGKILL"), 10_000);
  child.kill("SIGTERM");
  await once(child, "exit");
  clearTimeout(insist);
}

export function stopAll() {
  return Promise.all([...running].map(stop));
}

/** For the last moment of a run, when nothing can be awaited. */
export function killAll() {
  for (const child of running) child.kill("SIGKILL");
}

/** Waits until `check` gives something, while the child lives. */
export async function waitFor(child, check) {
  const deadline = Date.now() + 60_000;
  while (running.has(child) && Date.now() < deadline) {
    const found = await check();
    if (found) return found;
    await sleep(2);
  }
  await stop(child);
  throw new Error(`${child.spawnargs.slice(3).join(" ")} did not start:\n${child.output}`);
}

/** The port in a child's "listening on" line. */
export async function announcedPort(child) {
  return Number(await waitFor(child, () => /listening on http:\S+:(\d+)\n/.exec(child.output)?.[1]));
}

export function accepts(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** For programs that cannot be told to pick a port. */
export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
