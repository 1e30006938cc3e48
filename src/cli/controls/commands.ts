import { type Command, Option } from "commander";
import { subcommand } from "../command.ts";

export function declareControls(program: Command): void {
  subcommand(program, "revoke", {
    summary: "end a session's or an agent's tokens at once, with their open streams",
    example: "postern revoke --session 9f2c41d07a3be655\npostern revoke --agent coder",
  })
    .addOption(new Option("--session <id>", "end this session for good").conflicts(["agent", "lift"]))
    .option("--agent <name>", "end the tokens minted until now, and shut out the agent's fixed token and `from`")
    .option("--lift", "with --agent: let its fixed token and `from` in again")
    .action(async (options) => {
      process.exitCode = await (await import("./revoke.ts")).revoke(options);
    });

  const sessions = program
    .command("sessions")
    .description("show and clear sessions' labels")
    .addHelpText("after", "\nExample:\n  postern sessions list");

  subcommand(sessions, "list", { summary: "list the sessions that have labels", example: "postern sessions list" })
    .option("--json", "print one JSON object a line")
    .action(async (options) => {
      process.exitCode = await (await import("./sessions.ts")).list(options);
    });

  subcommand(sessions, "clear <id>", {
    summary: "take a session's labels off",
    example: "postern sessions clear 9f2c41d07a3be655",
  })
    .option("--agent <name>", "whose session, if several agents have one of this name")
    .action(async (id, options) => {
      process.exitCode = await (await import("./sessions.ts")).clear(id, options);
    });

  const approvals = program
    .command("approvals")
    .description("list and settle the requests that wait for approval")
    .addHelpText("after", "\nExample:\n  postern approvals list");

  subcommand(approvals, "list", { summary: "list the requests that are waiting", example: "postern approvals list" })
    .option("--json", "print one JSON object a line")
    .action(async (options) => {
      process.exitCode = await (await import("./approvals.ts")).list(options);
    });

  for (const [verb, summary] of [
    ["approve", "let one waiting request go, once"],
    ["deny", "refuse one waiting request"],
  ] as const) {
    subcommand(approvals, `${verb} <id>`, { summary, example: `postern approvals ${verb} 5be0c91a77d2` })
      .option("--by <name>", "who decided, for the audit log (default: your user name)")
      .action(async (id, options) => {
        process.exitCode = await (await import("./approvals.ts")).answer(id, verb === "approve", options);
      });
  }
}
