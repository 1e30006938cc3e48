import { type Document, type ErrorCode, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import { RulesError } from "./errors.ts";
import { type Problem, quote } from "./problems.ts";

type Fault = readonly [offset: number, message: string];

export interface RulesDocument {
  readonly data: unknown;
  /** An error that gives the line and column of each problem. */
  errorOf(problems: readonly Problem[]): RulesError;
}

// The parser's own messages can quote the file, and so a secret that was pasted into it.
const SYNTAX: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "This line is indented with a tab. Use spaces.",
  BAD_INDENT: "The indentation is off, or a bracket is not closed. Line this up with its neighbours.",
  MULTIPLE_DOCS: "A second YAML document starts here. Remove the ---.",
  BAD_ALIAS: "YAML reads * as an alias. Put the value in quotes.",
};
const OTHER_SYNTAX = "This is not valid YAML. Check the indentation, quotes and brackets here.";

export function readDocument(text: string, path: string): RulesDocument {
  const lineCounter = new LineCounter();
  const errorAt = (faults: readonly Fault[]): RulesError => {
    const lines = faults
      .toSorted(([a], [b]) => a - b)
      .map(([offset, message]) => {
        const { line, col } = lineCounter.linePos(offset);
        return `${path}:${Math.max(line, 1)}:${col || 1}: ${message}`;
      });
    return new RulesError([...new Set(lines)].join("\n"));
  };

  // The parser's check for repeated keys takes quadratic time.
  const document = parseDocument(text.replace(/\r\n?/g, "\n"), {
    lineCounter,
    prettyErrors: false,
    merge: true,
    uniqueKeys: false,
    logLevel: "error",
  });
  const syntax = [...document.errors, ...document.warnings].map(
    ({ pos, code }): Fault => [pos[0], SYNTAX[code] ?? OTHER_SYNTAX],
  );
  const faults = syntax.length > 0 ? syntax : structureFaults(document);
  if (faults.length > 0) throw errorAt(faults);
  try {
    const errorOf = (problems: readonly Problem[]): RulesError =>
      errorAt(problems.map((it) => [offsetOf(document, it), it.message]));
    return { data: document.toJS() ?? {}, errorOf };
  } catch {
    throw errorAt([[0, "Aliases expand too far, or << merges something that is not a mapping. Write the values out."]]);
  }
}

function structureFaults(document: Document): Fault[] {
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
