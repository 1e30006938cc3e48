import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect } from "vitest";
import { cleanUp, launch, run, stop } from "./scratch.ts";

// Keeps a namespace alive, and makes sockets in it for the test's own process.
const KEEPER = `
  process.on("disconnect", process.exit).on("message", ({ id, listen, connect }) => {
    const made = listen ? net.createServer().listen(listen) : net.connect(connect);
    made.once(listen ? "listening" : "connect", () => process.send({ id }, made, () => listen && made.close()));
    made.on("error", ({ code }) => process.send({ id, code }));
  });
  process.send("ready");`;

/**
 * A host with a network namespace of its own, which goes when the test ends. It needs no root, and has no link to the
 * machine's network. Hosts made `beside` one another share users and mounts, and so can be wired together.
 */
export async function startHost(beside = undefined) {
  const make = beside ? [...beside.enter, "unshare", "--net"] : ["unshare", "--map-root-user", "--mount", "--net"];
  const [program, ...words] = [...make, process.execPath, "-e", KEEPER];
  const keeper = spawn(program, words, { stdio: ["ignore", "ignore", "inherit", "ipc"] }).setMaxListeners(0);
  cleanUp(() => stop(keeper));
  await once(keeper, "message");
  const enter = ["nsenter", `--target=${keeper.pid}`, "--user", "--mount", "--net", "--preserve-credentials"];

  let asked = 0;
  function ask(order) {
    const id = ++asked;
    return new Promise((resolve, reject) => {
      keeper.send({ id, ...order });
      keeper.on("message", function hear(answer, handle) {
        if (answer.id !== id) return;
        keeper.off("message", hear);
        if (handle) resolve(handle);
        else reject(new Error(answer.code));
      });
    });
  }

  const host = {
    pid: keeper.pid,
    enter,
    launch: (command, options = {}) => launch("nsenter", [...enter.slice(1), ...command], options),
    run: (command, options = {}) => run("nsenter", [...enter.slice(1), ...command], options),
    sh: async (script, env = {}) => expect(await host.run(["sh", "-ec", script], { env })).toMatchObject({ status: 0 }),
    connect: (address, port) => ask({ connect: { host: address, port } }),
    listen: (address, port) => ask({ listen: { host: address, port } }),
  };
  await host.sh("ip link set lo up");
  return host;
}
