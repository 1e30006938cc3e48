import type { Command } from "commander";
import { subcommand } from "../command.ts";

export function declareSecret(program: Command): void {
  const secret = program
    .command("secret")
    .description("keep secrets in the encrypted vault")
    .addHelpText("after", "\nExample:\n  postern secret set github");
  const actions = (): Promise<typeof import("./actions.ts")> => import("./actions.ts");

  subcommand(secret, "set <name>", {
    summary: "store a secret, read from a prompt or from stdin",
    example: "postern secret set github\ngh auth token | postern secret set github",
  })
    .option("--passphrase", "ask for a passphrase to lock the vault's key with, when making it")
    // Commander's own error would repeat the extra word, which is likely to be the secret.
    .allowExcessArguments()
    .action(async (name, options, command: Command) => {
      process.exitCode = await (await actions()).set(name, options, command.args.length > 1);
    });

  subcommand(secret, "list", { summary: "name the stored secrets", example: "postern secret list" }).action(
    async (options) => {
      process.exitCode = (await actions()).list(options);
    },
  );

  subcommand(secret, "rm <name>", { summary: "remove a secret", example: "postern secret rm github" }).action(
    async (name, options) => {
      process.exitCode = (await actions()).remove(name, options);
    },
  );
}
