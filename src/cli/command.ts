import type { Command } from "commander";

/** Declares a command with what all of them have: `--rules`, `--state`, and an example in `--help`. */
export function subcommand(parent: Command, nameAndArgs: string, help: { summary: string; example: string }): Command {
  return parent
    .command(nameAndArgs)
    .description(help.summary)
    .optionsGroup("Locations:")
    .option("--rules <file>", "the rules file (default: $POSTERN_RULES, or ~/.config/postern/rules.yaml)")
    .option("--state <dir>", "the state folder (default: $POSTERN_STATE, or ~/.local/state/postern)")
    .optionsGroup("Options:")
    .addHelpText("after", `\nExample:\n${help.example.replace(/^/gm, "  ")}`);
}

/** Gathers the values of an option that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
