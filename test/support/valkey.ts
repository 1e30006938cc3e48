import { freePort } from "../../bench/processes.js";
import { launch, run, stop, tempFolder, until } from "./scratch.ts";

/** A real redis-server on loopback that saves only when told to: `{ url, port, password, start, kill, cli }`. */
export async function startValkey({ password = "p@ss/word-of-the-server", args = [] } = {}) {
  const port = await freePort();
  const folder = tempFolder();
  const server = {
    port,
    password,
    url: `redis://:${encodeURIComponent(password)}@127.0.0.1:${port}`,
    child: undefined,
    /** Again after `kill`: on the same port, with what `cli("save")` last saved. */
    async start() {
      const settings = ["--port", `${port}`, "--bind", "127.0.0.1", "--save", "", "--requirepass", password];
      server.child = launch("redis-server", [...settings, "--dir", folder, ...args]);
      let output = "";
      server.child.stdout.on("data", (chunk) => (output += chunk));
      await until(() => /ready to accept/i.test(output));
    },
    kill: () => stop(server.child),
    async cli(...words) {
      return (await run("redis-cli", ["-p", `${port}`, ...words], { env: { REDISCLI_AUTH: password } })).stdout;
    },
  };
  await server.start();
  return server;
}
