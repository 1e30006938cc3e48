import { readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { conflictsIn } from "./conflicts.ts";
import { readDocument } from "./document.ts";
import { RulesError } from "./errors.ts";
import { expandPresets } from "./presets.ts";
import { problemsOf, wording } from "./problems.ts";
import { rulesFile } from "./schema.ts";
import { snapshotOf } from "./snapshot.ts";
import type { Snapshot } from "./types.ts";

const MAX_BYTES = 10 * 2 ** 20;

/** Reads and compiles a rules file, or throws a `RulesError` that lists what is wrong with it. */
export function loadRules(path: string): Snapshot {
  return parseRules(readRulesText(path), path);
}

/** `path` names the file in errors, and relative paths start from its folder. Nothing that it names is opened. */
export function parseRules(text: string, path: string): Snapshot {
  refuseOversize(Buffer.byteLength(text), path);
  const document = readDocument(text, path);
  const { data, error } = rulesFile.safeParse(document.data, { error: wording, reportInput: true });
  if (!data) throw document.errorOf(problemsOf(error.issues));
  const { file, places, problems: ofPresets } = expandPresets(data);
  const problems = [...ofPresets, ...conflictsIn(file, places)];
  if (problems.length > 0) throw document.errorOf(problems);
  return snapshotOf(file, dirname(resolve(path)));
}

export function readRulesText(path: string): string {
  try {
    refuseOversize(statSync(path).size, path);
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    if (error instanceof RulesError) throw error;
    const { code = "", message } = error as NodeJS.ErrnoException;
    throw new RulesError(`${path}: ${UNREADABLE[code] ?? `The rules file cannot be read (${message}).`}`);
  }
}

const UNREADABLE: Record<string, string> = {
  ENOENT: 'There is no rules file here. Run "postern init" to write one, or name another with --rules.',
  EISDIR: "This is a folder. Name the rules file inside it.",
  ERR_ENCODING_INVALID_ENCODED_DATA: "The rules file is not UTF-8. Save it as UTF-8.",
};

function refuseOversize(bytes: number, path: string): void {
  if (bytes > MAX_BYTES)
    throw new RulesError(`${path}: The rules file is over 10 MiB. Merge rules with lists or wildcards.`);
}
