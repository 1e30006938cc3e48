import { createRequire } from "node:module";
import type { Document, ErrorCode } from "yaml";
import { RulesError } from "./errors.ts";
import { type Problem, quote } from "./problems.ts";

// Finds the line of what is wrong with a rules file. `yaml` keeps every node's place, which makes it ten times
// slower than the parser that reads a good file, so it is loaded only for a bad one.

type Fault = readonly [offset: number, message: string];

const yaml = (): typeof import("yaml") => createRequire(import.meta.url)("yaml");

// The parser's own messages can quote the file, and so a secret that was pasted into it.
const SYNTAX: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "This line is indented with a tab. Use spaces.",
  BAD_INDENT: "The indentation is off, or a bracket is not closed. Line this up with its neighbours.",
  MULTIPLE_DOCS: "A second YAML document starts here. Remove the ---.",
  BAD_ALIAS: "YAML reads * as an alias. Put the value in quotes.",
};
const OTHER_SYNTAX = "This is not valid YAML. Check the indentation, quotes and brackets here.";

/** For a file that could not be read as YAML. `offset` is where reading stopped. */
export function syntaxError(text: string, path: string, offset: number, fault = OTHER_SYNTAX): RulesError {
  return errorIn(text, path, (document) => {
    const syntax = [...document.errors, ...document.warnings].map(
      ({ pos, code }): Fault => [pos[0], SYNTAX[code] ?? OTHER_SYNTAX],
    );
    const faults = syntax.length > 0 ? syntax : structureFaults(document);
    return faults.length > 0 ? faults : [[offset, fault]];
  });
}

export function errorAt(text: string, path: string, problems: readonly Problem[]): RulesError {
  return errorIn(text, path, (document) => problems.map((it) => [offsetOf(document, it), it.message]));
}

function errorIn(text: string, path: string, faultsOf: (document: Document) => Fault[]): RulesError {
  const lineCounter = new (yaml().LineCounter)();
  // The parser's check for repeated keys takes quadratic time.
  const options = { lineCounter, prettyErrors: false, merge: true, uniqueKeys: false, logLevel: "error" } as const;
  const lines = faultsOf(yaml().parseDocument(text, options))
    .toSorted(([a], [b]) => a - b)
    .map(([offset, message]) => {
      const { line, col } = lineCounter.linePos(offset);
      return `${path}:${Math.max(line, 1)}:${col || 1}: ${message}`;
    });
  return new RulesError([...new Set(lines)].join("\n"));
}

function structureFaults(document: Document): Fault[] {
  const { isMap, isScalar, visit } = yaml();
  const faults: Fault[] = [];
  const anchors = new Set<string>();
  visit(document, {
    Alias(_, { source, range }) {
      if (!anchors.has(source)) faults.push([range?.[0] ?? 0, SYNTAX.BAD_ALIAS as string]);
    },
    Value(_, node) {
      if (node.anchor) anchors.add(node.anchor);
      if (!isMap(node)) return;
      const seen = new Set<string>();
      for (const { key } of node.items) {
        if (!isScalar(key)) continue;
        const name = String(key.value);
        if (seen.has(name)) faults.push([key.range?.[0] ?? 0, `The key ${quote(name)} is repeated. Merge the two.`]);
        seen.add(name);
      }
    },
  });
  return faults;
}

/** Where a problem's value starts, or else the nearest thing that holds it. */
function offsetOf(document: Document, { at, onKey }: Problem): number {
  const { isMap, isNode, isScalar, isSeq } = yaml();
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of at) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    node = isSeq(node) ? node.items[step as number] : pair?.value;
    const shown = onKey && pair ? pair.key : node;
    if (isNode(shown)) offset = shown.range?.[0] ?? offset;
  }
  return offset;
}
