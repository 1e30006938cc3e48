import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import type { Server } from "node:net";
import { constants } from "node:os";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { SandboxError } from "./errors.ts";
import { findProgram } from "./paths.ts";
import { seccompFilter } from "./seccomp.ts";
import type { Order } from "./supervisor.ts";
import type { View } from "./view.ts";

/** Where the command finds `certs/`. */
export const CERTS_INSIDE = "/run/postern/certs";
const SUPERVISOR = fileURLToPath(new URL("supervisor.js", import.meta.url));
const SUPERVISOR_INSIDE = "/run/postern/supervisor.mjs";
// Left unhandled, SIGUSR1 would open Node's debugger in the process that holds the secrets.
const SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"] as const;
const [FILTER_FD, INFO_FD] = [4, 5];
const WAY_OUT =
  "--no-isolate runs the command with the proxy's variables, but free to ignore them and to read your keys";

export interface Isolation {
  readonly view: View;
  readonly certs: string;
  readonly unixSockets: boolean;
}

export interface Launched {
  /** Listens on the command's loopback. */
  readonly listener: Promise<Server>;
  /** Starts the command, and passes signals on to it. Gives its status as a shell would, once all of it has ended. */
  run(command: readonly [string, ...string[]], env: Record<string, string>): Promise<number>;
  kill(): void;
}

/** Starts the supervisor, with none of Postern's environment, and in a sandbox if there is `isolation`. */
export function launch(isolation: Isolation | undefined): Launched {
  const child = isolation ? spawnIsolated(isolation) : spawnSupervisor(process.execPath, [SUPERVISOR], []);
  const info = isolation && text(child.stdio.at(INFO_FD) as Duplex);
  const exited = new Promise<number>((resolve) => {
    child.on("exit", (status, signal) => resolve(signal ? 128 + constants.signals[signal] : (status as number)));
  });
  const send = (order: Order): void => void child.send(order, () => {});
  return {
    // Only the first message is read: later ones could be the command's.
    listener: new Promise((resolve, reject) => {
      child.once("message", (_, server) => resolve(server as Server));
      child.once("exit", () => {
        const needs = "it takes bubblewrap 0.8 or later, and the right to make user namespaces";
        reject(new SandboxError(`the sandbox did not start: ${needs}. ${WAY_OUT}`));
      });
    }),
    async run(command, env): Promise<number> {
      for (const signal of SIGNALS) process.on(signal, () => send({ signal }));
      send({ command, env });
      const status = await exited;
      if (info) await untilEnded(JSON.parse(await info)["child-pid"]);
      return status;
    },
    kill: () => void child.kill("SIGKILL"),
  };
}

function spawnIsolated({ view, certs, unixSockets }: Isolation): ChildProcess {
  const filter = process.platform === "linux" ? seccompFilter(unixSockets) : undefined;
  if (!filter) throw new SandboxError(`a command can be isolated only on Linux, on x64 or arm64. ${WAY_OUT}`);
  const bwrap = findProgram("bwrap");
  if (!bwrap) throw new SandboxError(`isolation needs bwrap on PATH: install the package bubblewrap. ${WAY_OUT}`);
  const options = [
    ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent"],
    // In a namespace of its own making, the command could shed the mounts that stop it renaming a folder.
    ["--disable-userns"],
    ["--seccomp", `${FILTER_FD}`, "--info-fd", `${INFO_FD}`, "--dev", "/dev"],
    view.options(),
    // After the view, so that no `--read` brings the host's processes in.
    ["--proc", "/proc"],
    ["--ro-bind", certs, CERTS_INSIDE, "--ro-bind", SUPERVISOR, SUPERVISOR_INSIDE, "--chdir", process.cwd()],
  ].flat();
  // Ctrl-C reaches bubblewrap too, which would end the sandbox before the command could answer.
  const deaf = `trap '' ${SIGNALS.map((signal) => signal.slice(3)).join(" ")}; exec "$@"`;
  const words = ["-c", deaf, "sh", bwrap, ...options, "--", process.execPath, SUPERVISOR_INSIDE];
  const child = spawnSupervisor("/bin/sh", words, ["pipe", "pipe"]);
  (child.stdio.at(FILTER_FD) as Duplex).on("error", () => {}).end(filter);
  return child;
}

function spawnSupervisor(program: string, words: readonly string[], pipes: readonly "pipe"[]): ChildProcess {
  return spawn(program, [...words, ...SIGNALS], {
    env: {},
    stdio: ["inherit", "inherit", "inherit", "ipc", ...pipes],
    // Only a terminal is a reason to share a process group, all of which the command could signal.
    detached: pipes.length > 0 && !hasTerminal(),
  });
}

function hasTerminal(): boolean {
  try {
    closeSync(openSync("/dev/tty", "r"));
    return true;
  } catch {
    return false;
  }
}

/** The first process of a namespace ends only after all the others have. */
async function untilEnded(pid: number): Promise<void> {
  try {
    while (!/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"))) await sleep(1);
  } catch {
    // It has been reaped.
  }
}
