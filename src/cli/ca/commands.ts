import type { Command } from "commander";
import { subcommand } from "../command.ts";

const OVERLAP = ["--overlap <duration>", "how long the present CA goes on signing; 0 ends it now", "30d"] as const;

export function declareCa(program: Command): void {
  const ca = program
    .command("ca")
    .description("show, renew or replace the CA that agents trust")
    .addHelpText("after", "\nExample:\n  postern ca renew");
  const actions = (): Promise<typeof import("./actions.ts")> => import("./actions.ts");

  subcommand(ca, "show", { summary: "show the CA and any successor", example: "postern ca show" }).action(
    async (options) => (await actions()).show(options),
  );

  subcommand(ca, "renew", {
    summary: "make a CA with a new key, which takes over after an overlap",
    example: "postern ca renew --overlap 7d",
  })
    .option(...OVERLAP)
    .action(async (options) => (await actions()).renew(options));

  subcommand(ca, "import", {
    summary: "sign with a CA of your own, such as an intermediate",
    example: "postern ca import --cert chain.pem --key intermediate.key",
  })
    .requiredOption("--cert <file>", "its certificate and those above it, the root included, in PEM")
    .requiredOption("--key <file>", "its private key, RSA or EC, in PEM")
    .option(...OVERLAP)
    .action(async (options) => (await actions()).importAuthority(options));
}
