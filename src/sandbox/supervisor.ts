// The first program in the sandbox. It is mounted there alone, so it imports nothing but Node's own modules.
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { constants } from "node:os";

/** From Postern: the command once the proxy is ready, then signals to pass on. */
export type Order =
  | { readonly command: readonly [string, ...string[]]; readonly env: Record<string, string> }
  | { readonly signal: NodeJS.Signals };

const CLOSE_ON_EXEC = 0o2000000;

// A descriptor that the user's shell left open may be a file or a socket of the host's. Node's own close on exec.
for (const fd of existsSync("/proc/self/fdinfo") ? readdirSync("/proc/self/fdinfo") : []) {
  const info = `/proc/self/fdinfo/${fd}`;
  const flags = existsSync(info) ? /^flags:\s*(\d+)/m.exec(readFileSync(info, "utf8"))?.[1] : undefined;
  if (Number(fd) > 2 && flags && !(Number.parseInt(flags, 8) & CLOSE_ON_EXEC)) closeSync(Number(fd));
}

let command: ChildProcess | undefined;
/** Signals that came to the whole process group, as Ctrl-C does. The command has had those already. */
const heard = new Set<NodeJS.Signals>();
for (const signal of process.argv.slice(2) as NodeJS.Signals[]) process.on(signal, () => heard.add(signal));

process.on("disconnect", () => command?.kill("SIGHUP") ?? process.exit(1));
process.on("message", (order: Order) => {
  if ("signal" in order) {
    setImmediate(() => heard.delete(order.signal) || command?.kill(order.signal));
    return;
  }
  const [program, ...words] = order.command;
  command = spawn(program, words, { env: order.env, stdio: "inherit" });
  command.on("exit", (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status));
  command.on("error", ({ code }: NodeJS.ErrnoException) => {
    console.error(`error: ${program} ${code === "ENOENT" ? "was not found" : `cannot be run (${code})`}`);
    process.exit(code === "ENOENT" ? 127 : 126);
  });
});

// A socket stays in the network namespace that it was made in, so Postern can accept on this one from outside.
const server = createServer().listen(0, "127.0.0.1", () => process.send?.("listening", server, () => server.close()));
