import type { Command } from "commander";
import { collect, subcommand } from "./command.ts";

export function declareConsole(program: Command): void {
  subcommand(program, "console", {
    summary: "serve a web page for the audit log and held requests",
    example: "postern console\npostern console --log ./copy --key audit.pub",
  })
    .option("--log <path>", "a log folder, or one file of it (default: audit/ in the state folder)")
    .option("--listen <host:port>", "a loopback address to listen on (default: 127.0.0.1 and a free port)")
    .option(
      "--key <file>",
      "the signer's public key (default: certs/audit.pub in the state folder); may be repeated",
      collect,
    )
    .action(async (options) => {
      process.exitCode = await (await import("./console.ts")).serveConsole(options);
    });
}
