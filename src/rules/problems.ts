import { looksSecret } from "./fields.ts";
import type * as z from "./zod.ts";

export type KeyPath = readonly PropertyKey[];

export interface Problem {
  readonly at: KeyPath;
  /** What is wrong, then the fix. */
  readonly message: string;
  /** Point at the key, not at its value. */
  readonly onKey?: boolean;
}

const KINDS: Record<string, string> = {
  array: "a list. Write it as [a, b], or with a - before each entry",
  boolean: "true or false. Write one of them, without quotes",
  object: "a mapping. Write it as { key: value }",
  record: "a mapping. Write it as { name: value }",
  string: "text. Put it in quotes",
};

/** A problem whose message goes on from the name of the key. */
export function problem(at: KeyPath, fault: string, onKey = false): Problem {
  const key = at.findLast((step) => typeof step === "string");
  const subject = key === undefined ? "The rules file" : quote(key);
  return { at, onKey, message: `${typeof at.at(-1) === "number" ? `This entry of ${subject}` : subject} ${fault}` };
}

/** Quotes a name from the file, unless it may be a secret. */
export function quote(text: string): string {
  return /^[ -~]{1,64}$/.test(text) && !looksSecret(text) ? JSON.stringify(text) : "(not shown)";
}

/** The fix for a name that is not one of `known`. */
export function suggest(written: string, known: readonly string[], otherwise?: string): string {
  const allowed = Math.min(2, Math.floor(written.length / 3));
  for (let edits = 0; edits <= allowed; edits++) {
    const near = known.find((candidate) => withinEdits(written.toLowerCase(), candidate.toLowerCase(), edits));
    if (near) return `Did you mean ${quote(near)}?`;
  }
  return otherwise ?? `Use one of: ${known.join(", ")}.`;
}

/** Whether so many letters added, dropped, changed or swapped turn `a` into `b`. */
function withinEdits(a: string, b: string, edits: number): boolean {
  if (a === b) return true;
  if (edits === 0 || Math.abs(a.length - b.length) > edits) return false;
  let same = 0;
  while (a[same] === b[same]) same++;
  const rest = (fromA: number, fromB: number): boolean =>
    withinEdits(a.slice(same + fromA), b.slice(same + fromB), edits - 1);
  return rest(1, 0) || rest(0, 1) || rest(1, 1) || (a[same] === b[same + 1] && a[same + 1] === b[same] && rest(2, 2));
}

/** Words for what the schema has none of its own for. Unknown keys are worded here, where their neighbours are known. */
export function wording(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "invalid_type":
      return issue.input === null ? "has no value. Give it one, or remove it." : `must be ${KINDS[issue.expected]}.`;
    case "invalid_value":
      return `has a value that is not known. Write ${issue.values.join(" or ")}.`;
    case "unrecognized_keys":
      return Object.keys((issue.inst as z.ZodObject).shape).join(" ");
    case "invalid_union":
      return Array.isArray(issue.options) ? `is not a known type. Use one of: ${issue.options.join(", ")}.` : undefined;
    default:
      return undefined;
  }
}

/** Turns the schema's issues, parsed with `wording` and `reportInput`, into problems. */
export function problemsOf(issues: readonly z.core.$ZodIssue[], within: KeyPath = []): Problem[] {
  return issues.flatMap((issue): Problem[] => {
    const at = [...within, ...issue.path];
    if (issue.input === undefined && issue.code !== "custom") {
      return [
        problem(at, at.at(-1) === "version" ? 'is missing. Start the file with "version: 1".' : "is missing. Add it."),
      ];
    }
    if (issue.code === "invalid_key") return issue.issues.map(({ message }) => problem(at, message, true));
    if (issue.code === "invalid_union" && issue.errors.length > 0) return problemsOf(closest(issue.errors), at);
    // A secret's source has its own message, which quotes no key.
    if (issue.code !== "unrecognized_keys" || issue.message.endsWith(".")) return [problem(at, issue.message)];
    const known = issue.message.split(" ");
    return issue.keys.map((key) => problem([...at, key], `is not a key here. ${suggest(key, known)}`, true));
  });
}

/** Of the forms that a value may take, the one whose type it has. A key that a form may never have rules it out too. */
function closest(forms: readonly z.core.$ZodIssue[][]): readonly z.core.$ZodIssue[] {
  const hasType = (issues: z.core.$ZodIssue[]): boolean =>
    !issues.some((it) => it.code === "invalid_type" && (it.path.length === 0 || it.expected === "never"));
  return forms.find(hasType) ?? forms.at(-1) ?? [];
}
