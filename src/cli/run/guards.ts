import { existsSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { SecretSource, Snapshot } from "../../rules/types.ts";
import { findProgram } from "../../sandbox/paths.ts";
import type { Guard } from "../../sandbox/view.ts";
import { vaultKeyPath } from "../../state/vault.ts";
import { rulesFile, stateFolder } from "../locations.ts";

const PACKAGE = fileURLToPath(new URL("../../..", import.meta.url));

export function secretSources({ agents, credentials, cluster, approvals }: Snapshot): SecretSource[] {
  return [
    ...[...agents.values()].map(({ token }) => token),
    ...[...credentials.values()].flatMap(({ sources }) => sources),
    cluster?.url,
    approvals.webhook?.url,
  ].filter((source) => typeof source === "object");
}

/** All that Postern reads or runs, and so trusts. */
export function guardsOf(snapshot: Snapshot, rules: string, state: string): Guard[] {
  // Those of the user's usual installation too, when flags have named others.
  const andUsual = (path: string, usual: string): string[] => (existsSync(usual) ? [path, usual] : [path]);
  return [
    ...each("the state folder", "hidden", andUsual(state, stateFolder({}).path)),
    // These may be links that lead out of the state folder.
    ...each(
      "the state's",
      "hidden",
      ["keys", "keys/ca.key", "audit", "state"].map((part) => join(state, part)),
    ),
    ...each("the vault's key", "hidden", [vaultKeyPath(state)]),
    ...each("the rules file", "read", andUsual(rules, rulesFile({}).path)),
    ...each("the certificate file", "read", snapshot.upstream.ca),
    ...each("Postern's own", "read", [process.execPath, ...installation()]),
    ...secretSources(snapshot).flatMap(guardsOfSource),
  ];
}

function each(what: string, access: Guard["access"], paths: readonly string[]): Guard[] {
  return paths.map((path) => ({ path, access, what }));
}

/** As a project's dependency, Postern loads its libraries from that project's `node_modules`. */
function installation(): string[] {
  const shared = /^.*?\/node_modules(?=\/)/.exec(PACKAGE)?.[0];
  return shared
    ? [shared]
    : ["package.json", "dist", "assets", "rules", "node_modules"].map((part) => join(PACKAGE, part));
}

function guardsOfSource(source: SecretSource): Guard[] {
  if ("file" in source) return each("the secret file", "hidden", [source.file]);
  if (!("command" in source)) return [];
  const [program, ...words] = source.command;
  const path = program.includes("/") ? resolve(source.cwd, program) : findProgram(program);
  return [
    // Many programs load code or settings from the folder that they run in.
    { path: source.cwd, access: "read", what: "the folder in which secrets' commands run,", shallow: true },
    ...each("the secret's command", "read", path ? [path] : []),
    // An argument that names a file may be a script, or the secret itself.
    ...each("the secret's file", "hidden", words.map((word) => resolve(source.cwd, word)).filter(isFile)),
  ];
}

function isFile(path: string): boolean {
  return existsSync(path) && statSync(path).isFile();
}
