import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import { RulesError } from "./errors.ts";
import type { Problem } from "./problems.ts";

export function readDocument(text: string, path: string): unknown {
  const lines = new LineCounter();
  const document = parseDocument(text, { lineCounter: lines, prettyErrors: false, merge: true });
  const errors = document.errors.map(({ pos, code }) => {
    const { line, col } = lines.linePos(pos[0]);
    return `${path}:${line}:${col}: This is not valid YAML (${code}).`;
  });
  if (errors.length > 0) throw new RulesError(errors.join("\n"));
  try {
    return document.toJS() ?? {};
  } catch {
    throw new RulesError(`${path}: An alias cannot be resolved. Put a value that starts with * in quotes.`);
  }
}

export function rulesError(text: string, path: string, problems: readonly Problem[]): RulesError {
  const lines = new LineCounter();
  const document = parseDocument(text, { lineCounter: lines });
  const located = problems.map(({ at, message, onKey }) => {
    let node: unknown = document.contents;
    let offset = 0;
    for (const step of at) {
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
      node = isSeq(node) ? node.items[step as number] : pair?.value;
      const shown = onKey && pair ? pair.key : node;
      if (isNode(shown)) offset = shown.range?.[0] ?? offset;
    }
    const { line, col } = lines.linePos(offset);
    return `${path}:${line}:${col}: ${message}`;
  });
  return new RulesError(located.join("\n"));
}
