import { formatEndpoint, parseEndpoint } from "../rules/endpoint.ts";
import { createOperationalLog } from "../server/operational-log.ts";
import { type RunningProxy, startProxy } from "../server/proxy.ts";
import { UsageError } from "./errors.ts";
import { firstRequest } from "./first-request.ts";
import { rulesFile, stateFolder } from "./locations.ts";
import { passphraseFromTerminal } from "./secret/prompt.ts";

export interface ServeOptions {
  readonly rules?: string;
  readonly state?: string;
  readonly listen?: string;
}

export async function serve(options: ServeOptions): Promise<number> {
  const listen = options.listen === undefined ? undefined : parseEndpoint(options.listen);
  if (options.listen !== undefined && !listen) throw new UsageError("--listen takes HOST:PORT, such as 127.0.0.1:8877");
  const logger = createOperationalLog();
  const places = { rulesFile: rulesFile(options).path, stateFolder: stateFolder(options).path };
  const starting = startProxy({ ...places, listen, logger, askPassphrase: passphraseFromTerminal() }).catch(
    explainListenError,
  );

  let stops = 0;
  const stopped = new Promise<void>((stop) => {
    for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => ++stops && stop());
  });
  process.on(
    "SIGHUP",
    () =>
      void starting.then(
        (running) => running.reload(),
        () => {},
      ),
  );

  const proxy: RunningProxy = await starting;
  console.log(`postern listening on http://${formatEndpoint(proxy.endpoint)}`);
  if (process.stdout.isTTY || process.env.npm_lifecycle_event === "start") console.log(firstRequest(options, proxy));

  await stopped;
  logger.info("draining; a second signal stops at once");
  await proxy.stop(() => stops > 1);
  // A lookup or a secret's command that nobody waits for any more would keep the process alive.
  return process.exit(0);
}

function explainListenError(error: NodeJS.ErrnoException): never {
  if (error.syscall !== "listen" && error.syscall !== "getaddrinfo") throw error;
  throw new UsageError(`cannot listen (${error.message}). Choose another address with --listen.`);
}
