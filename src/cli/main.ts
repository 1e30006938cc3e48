#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError, Option } from "commander";
import { RulesError } from "../rules/errors.ts";
import { StateError } from "../state/errors.ts";
import { declareAudit } from "./audit/commands.ts";
import { declareCa } from "./ca/commands.ts";
import { collect, subcommand } from "./command.ts";
import { declareConsole } from "./console-command.ts";
import { declareControls } from "./controls/commands.ts";
import { UsageError } from "./errors.ts";
import { declareLogin } from "./login/commands.ts";
import { declareRun } from "./run/commands.ts";
import { declareSecret } from "./secret/commands.ts";

const { version, description } = createRequire(import.meta.url)("../../package.json");

const program = new Command("postern")
  .description(description)
  .version(version)
  .showHelpAfterError("Add --help to see the usage.")
  .addHelpText("after", '\nExample:\n  postern init\n  postern serve &\n  eval "$(postern env)"')
  .exitOverride();

// Each command is imported when it runs, so that none pays for the libraries of another.
subcommand(program, "init", {
  summary: "write a starter rules file and create the CA",
  example: "postern init --preset github --preset npm",
})
  .option("--preset <name>", "start from a maintained group of rules; may be repeated", collect)
  .action(async (options) => {
    process.exitCode = await (await import("./init.ts")).init(options);
  });

subcommand(program, "serve", { summary: "run the proxy", example: "postern serve --listen 127.0.0.1:8877" })
  .option("--listen <host:port>", "where to listen (default: `listen` in the rules)")
  .option("--workers <n>", "how many processes serve agents, or auto for one on each core", "1")
  .option("--playback <log>", "answer from what a log captured, with no network and no secrets")
  .option("--key <file>", "with --playback, the public key of the log's signer; may be repeated", collect)
  .action(async (options) => {
    process.exitCode = await (await import("./serve.ts")).serve(options);
  });

subcommand(program, "env", {
  summary: "mint an agent token and print the variables that point clients at the proxy",
  example: 'eval "$(postern env --agent coder --ttl 8h)"',
})
  .option("--agent <name>", "the agent to log in as (default: the only one)")
  .option("--session <id>", "the session's name in the audit log (default: a random one)")
  .option("--ttl <duration>", "how long the token lasts", "24h")
  .option("--proxy <host:port>", "where the agent reaches the proxy (default: `listen` in the rules)")
  .option("--certs-at <dir>", "where the agent sees the state folder's certs/")
  .option("--token-key <file>", "sign with this copy of keys/token.key, and leave the state folder alone")
  .addOption(new Option("--format <format>", "how to print them").choices(["shell", "dotenv", "json"]).default("shell"))
  .action(async (options) => {
    process.exitCode = await (await import("./env.ts")).env(options);
  });

subcommand(program, "check", {
  summary: "validate the rules and print what is in force",
  example: "postern check --rules ./rules.yaml",
}).action(async (options) => {
  process.exitCode = await (await import("./check.ts")).check(options);
});

subcommand(program, "explain <method> <url>", {
  summary: "say what the rules decide for a request, without sending it",
  example: "postern explain GET https://api.github.com/repos/acme/site --agent coder",
})
  .option("--agent <name>", "the agent that asks (default: the only one)")
  .option("--header <header>", 'a request header, as "Name: value"; may be repeated', collect)
  .option("--body <text>", "the body, for an MCP or GraphQL rule; @FILE reads a file, and @- stdin")
  .option("--label <name>", "a label that the session has; may be repeated (default: none)", collect)
  .option("--json", "print one JSON object")
  .action(async (method, url, options) => {
    process.exitCode = await (await import("./explain.ts")).explain(method, url, { header: [], ...options });
  });

declareRun(program);
declareAudit(program);
declareCa(program);
declareSecret(program);
declareLogin(program);
declareControls(program);
declareConsole(program);

// A reader that has seen enough, such as `head`, is no fault.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else if (error instanceof UsageError || error instanceof RulesError || error instanceof StateError) {
    console.error(`error: ${error.message}`);
    process.exitCode = 2;
  } else {
    throw error;
  }
}
