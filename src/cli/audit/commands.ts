import { type Command, Option } from "commander";
import { collect, subcommand } from "../command.ts";
import { UsageError } from "../errors.ts";

export function declareAudit(program: Command): void {
  const audit = program
    .command("audit")
    .description("read, verify and replay the audit log")
    .addHelpText("after", "\nExample:\n  postern audit show --since 1h --verdict deny");

  withFilters(logCommand(audit, "show", "list exchanges in order", "postern audit show --agent coder --since 2h"))
    .option("-f, --follow", "go on to print each exchange as it ends")
    .option("--json", "print one JSON object a line")
    .action(lazily(async () => (await import("./show.ts")).show));

  withFilters(
    logCommand(audit, "summary", "group exchanges, and point out the unusual", "postern audit summary --since today"),
  )
    .option("--top <count>", "how many rows each list has", "10")
    .option("--json", "print one JSON object")
    .action(lazily(async () => (await import("./summary.ts")).summary));

  withTrust(
    logCommand(
      audit,
      "verify",
      "check the log's chains and signatures",
      "postern audit verify --log ./copy --key audit.pub",
    ),
  )
    .option("--json", "print one JSON object")
    .action(lazily(async () => (await import("./verify.ts")).verify));

  withFilters(
    withTrust(
      logCommand(
        audit,
        "replay",
        "decide each logged request again, offline",
        "postern audit replay --against stricter.yaml --changed",
      ),
    ),
  )
    .option("--against <rules>", "decide under this rules file, not the rules recorded in the log")
    .option("--changed", "list only what differs or is unknown")
    .option("--json", "print one JSON object a line")
    .action(lazily(async () => (await import("./replay.ts")).replay));

  withFilters(
    logCommand(
      audit,
      "export",
      "write exchanges for other tools",
      "postern audit export --format har --session build-42 > build-42.har",
    ),
  )
    .addOption(new Option("--format <format>", "what to write").choices(["har", "csv", "otlp"]).makeOptionMandatory())
    .action(lazily(async () => (await import("./export.ts")).exportLog));

  withFilters(
    logCommand(
      program,
      "learn",
      "propose the narrowest rules that admit the refused requests",
      "postern learn --agent coder --since 1h",
    ),
  ).action(lazily(async () => (await import("../learn.ts")).learn));
}

function logCommand(parent: Command, name: string, summary: string, example: string): Command {
  return subcommand(parent, name, { summary, example })
    .optionsGroup("Locations:")
    .option("--log <path>", "a log folder, or one file of it (default: audit/ in the state folder)")
    .optionsGroup("Options:");
}

function withFilters(command: Command): Command {
  return command
    .optionsGroup("Filters:")
    .option("--agent <name>", "by this agent")
    .option("--session <id>", "in this session")
    .option("--credential <name>", "with this credential, on any hop")
    .option("--host <host>", "to this host, host:port or *.domain, on any hop")
    .addOption(new Option("--verdict <verdict>", "what the rules said").choices(["allow", "deny"]))
    .option("--code <code>", "refused or cut with this code, such as address_denied")
    .option("--id <id>", "this exchange, and the calls that Postern made for it")
    .option("--since <time>", "from this time: 2h, yesterday, 2026-03-31, 14:05 or ISO 8601")
    .option("--until <time>", "before this time; a date includes that day")
    .optionsGroup("Options:");
}

function withTrust(command: Command): Command {
  return command
    .option(
      "--key <file>",
      "the signer's public key (default: certs/audit.pub in the state folder); may be repeated",
      collect,
    )
    .option(
      "--expect <hash>",
      "a checkpoint's hash from the operational log, which must be there; may be repeated",
      collect,
    );
}

function lazily<Options>(
  load: () => Promise<(options: Options) => Promise<number>>,
): (options: Options) => Promise<void> {
  return async (options) => {
    const { isUnreadable } = await import("../../audit/source.ts");
    const { plain } = await import("../terminal.ts");
    try {
      process.exitCode = await (await load())(options);
    } catch (error) {
      throw isUnreadable(error) ? new UsageError(plain(error.message)) : error;
    }
  };
}
