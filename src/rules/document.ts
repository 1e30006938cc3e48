import { CORE_SCHEMA, loadAll, mergeTag, type YAMLException } from "js-yaml";
import type { RulesError } from "./errors.ts";
import { errorAt, syntaxError } from "./positions.ts";
import type { Problem } from "./problems.ts";

/** As many as the largest file could hold if it were written out. */
const MOST_VALUES = 2_000_000;
const OPTIONS = { schema: CORE_SCHEMA.withTags(mergeTag), maxTotalMergeKeys: MOST_VALUES };

export interface RulesDocument {
  readonly data: unknown;
  /** An error that gives the line and column of each problem. */
  errorOf(problems: readonly Problem[]): RulesError;
}

export function readDocument(written: string, path: string): RulesDocument {
  const text = written.replace(/\r\n?/g, "\n");
  let documents: unknown[];
  try {
    documents = loadAll(text, OPTIONS);
  } catch (error) {
    throw syntaxError(text, path, (error as YAMLException).mark?.position ?? 0);
  }
  if (documents.length > 1) throw syntaxError(text, path, 0);
  const data = documents[0] ?? {};
  if (text.includes("&") && expandsTooFar(data))
    throw syntaxError(text, path, 0, "Aliases expand too far. Write the values out.");
  return { data, errorOf: (problems) => errorAt(text, path, problems) };
}

/** An alias costs the parser nothing, but whoever walks the result meets its values each time. */
function expandsTooFar(data: unknown): boolean {
  const values = [data];
  for (const value of values) {
    if (value !== null && typeof value === "object") for (const inner of Object.values(value)) values.push(inner);
    if (values.length > MOST_VALUES) return true;
  }
  return false;
}
