import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { UsageError } from "./errors.ts";

export interface LocationOptions {
  readonly rules?: string | undefined;
  readonly state?: string | undefined;
}

export interface Location {
  /** Absolute. */
  readonly path: string;
  /** The flag or variable that chose it, or `default`. */
  readonly from: string;
}

export function rulesFile(options: LocationOptions): Location {
  return chosen("--rules", options.rules, "POSTERN_RULES") ?? xdg("XDG_CONFIG_HOME", ".config", "postern/rules.yaml");
}

export function stateFolder(options: LocationOptions): Location {
  return chosen("--state", options.state, "POSTERN_STATE") ?? xdg("XDG_STATE_HOME", ".local/state", "postern");
}

function chosen(flag: string, value: string | undefined, variable: string): Location | undefined {
  // An unset shell variable after the flag would otherwise mean the working folder, which the agent may have written.
  if (value === "") throw new UsageError(`${flag} is empty: give it a path, or leave it out`);
  if (value) return { path: resolve(value), from: flag };
  const inherited = process.env[variable];
  return inherited ? { path: resolve(inherited), from: variable } : undefined;
}

function xdg(variable: string, underHome: string, name: string): Location {
  const base = process.env[variable];
  // The XDG specification has a relative path ignored.
  if (base && isAbsolute(base)) return { path: join(base, name), from: variable };
  if (!isAbsolute(homedir())) throw new UsageError("HOME is not an absolute path: set it, or give --rules and --state");
  return { path: join(homedir(), underHome, name), from: "default" };
}
