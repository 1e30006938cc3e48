import type { Command } from "commander";
import { subcommand } from "../command.ts";

export function declareLogin(program: Command): void {
  subcommand(program, "login <credential>", {
    summary: "log in to an OAuth provider, and keep the grant in the vault",
    example: "postern login drive --param access_type=offline\npostern login drive --device",
  })
    .option("--device", "enter a code on another device, where no browser can reach this machine")
    .option("--redirect <url>", "the loopback URL that the client is registered with", "http://127.0.0.1/callback")
    .option("--param <name=value...>", "further parameters for the authorization request")
    .action(async (name, options) => {
      process.exitCode = await (await import("./login.ts")).login(name, options);
    });
}
