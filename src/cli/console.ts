import { once } from "node:events";
import ipaddr from "ipaddr.js";
import { LogError } from "../audit/source.ts";
import { logRoutes } from "../console/api.ts";
import { startServer } from "../console/server.ts";
import { watchLog } from "../console/watch.ts";
import { parseEndpoint } from "../rules/endpoint.ts";
import type { Endpoint } from "../rules/types.ts";
import { filterOf, logPath } from "./audit/options.ts";
import { type TrustOptions, trustedKeys } from "./audit/verify.ts";
import { UsageError } from "./errors.ts";
import { plain } from "./terminal.ts";

export type ConsoleOptions = TrustOptions & { readonly listen?: string };

export async function serveConsole(options: ConsoleOptions): Promise<number> {
  const listen = loopbackEndpoint(options.listen ?? "127.0.0.1:0");
  const running = new AbortController();
  try {
    // A wrong --key is told now, not in the page.
    trustedKeys(options);
    const log = watchLog(logPath(options), () => trustedKeys(options), running.signal);
    const server = await startServer(listen, logRoutes(log, filterOf), printLink);
    server.offerLink();
    await Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
    server.close();
  } catch (error) {
    running.abort();
    const isExpected = error instanceof LogError || (error instanceof Error && "syscall" in error);
    throw isExpected ? new UsageError(plain(error.message)) : error;
  }
  // A verification under way would keep the process alive.
  return process.exit(0);
}

function printLink(link: string): void {
  console.log(`postern console at ${link}`);
  console.error("The link works once, within ten minutes. The page can ask for another.");
}

function loopbackEndpoint(written: string): Endpoint {
  const endpoint = parseEndpoint(written);
  if (!endpoint) throw new UsageError("--listen takes HOST:PORT, such as 127.0.0.1:8878");
  const host = endpoint.host === "localhost" ? "127.0.0.1" : endpoint.host;
  if (ipaddr.isValid(host) && ipaddr.parse(host).range() === "loopback") return { ...endpoint, host };
  throw new UsageError("--listen: the console listens only on loopback. From elsewhere, forward its port with ssh -L.");
}
