import type { Command } from "commander";
import { SandboxError } from "../../sandbox/errors.ts";
import { collect, subcommand } from "../command.ts";
import { UsageError } from "../errors.ts";

export function declareRun(program: Command): void {
  // So that the command's own options are not taken for Postern's.
  program.enablePositionalOptions();
  subcommand(program, "run <command...>", {
    summary: "run a command in a sandbox whose only network is a proxy of its own",
    example: "postern run --agent coder -- npm test",
  })
    .passThroughOptions()
    .option("--agent <name>", "the agent to run as (default: the only one)")
    .option("--read <path>", "also let it read this; may be repeated", collect)
    .option("--write <path>", "also let it write this; may be repeated", collect)
    .option("--env <name[=value]>", "pass on or set a variable; may be repeated", collect)
    .option("--unix-sockets", "let it use Unix sockets, those of the host in its folders included")
    .option("--no-isolate", "use no sandbox: the command can go round the proxy and read your keys")
    .action(async (command, options) => {
      const { run } = await import("./run.ts");
      await run(command, { read: [], write: [], env: [], ...options }).catch((error: Error) => {
        throw error instanceof SandboxError ? new UsageError(error.message) : error;
      });
    });
}
