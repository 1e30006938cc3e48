import type { Snapshot } from "../../rules/types.ts";
import { UsageError } from "../errors.ts";
import type { Variables } from "../variables.ts";
import { secretSources } from "./guards.ts";

// A list of what passes, since no list of what looks secret is ever whole.
const HARMLESS =
  /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TERM_PROGRAM|COLORTERM|NO_COLOR|FORCE_COLOR|COLUMNS|LINES|LANG|LANGUAGE|LC_[A-Z]+|TZ|EDITOR|VISUAL|PAGER|CI)$/;

/** The command's variables, weakest first: harmless and wanted ones of Postern's, `ours`, and those given a value. */
export function environmentOf(snapshot: Snapshot, wanted: readonly string[]): (ours: Variables) => Variables {
  const secrets = secretSources(snapshot).flatMap((source) => ("env" in source ? source.env : []));
  const isSecret = (name: string): boolean => secrets.includes(name) || name === "POSTERN_VAULT_PASSPHRASE";
  const secret = wanted.find(isSecret);
  if (secret) throw new UsageError(`--env ${secret} would hand the command a secret that Postern is to keep from it`);

  const passes = (name: string): boolean => (HARMLESS.test(name) || wanted.includes(name)) && !isSecret(name);
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => passes(name)));
  const given = wanted.filter((each) => each.includes("=")).map((each) => each.split(/=(.*)/s, 2));
  return (ours) => ({ ...inherited, ...ours, ...Object.fromEntries(given) });
}
