import { leadingSegments, looseReadings, type Path } from "./paths.ts";
import type { Scope } from "./types.ts";

/** Up to this many entries, trying each is quicker than looking them up. */
const FEW = 16;

interface Branch {
  /** The entries that have a glob whose fixed start ends here. */
  readonly positions: number[];
  readonly branches: Map<string, Branch>;
}

const trees = new WeakMap<readonly Scope[], Branch>();

/** Of one origin's entries, in their order, at least those that any reading of the path can match. */
export function nearPath<Entry extends Scope>(entries: readonly Entry[], path: Path): readonly Entry[] {
  if (entries.length <= FEW) return entries;
  const root = trees.get(entries) ?? plant(entries);
  const positions = new Set(root.positions);
  for (const segments of looseReadings(path)) {
    let branch: Branch | undefined = root;
    for (const segment of segments) {
      branch = branch.branches.get(segment);
      if (!branch) break;
      for (const position of branch.positions) positions.add(position);
    }
  }
  return [...positions].sort((a, b) => a - b).map((position) => entries[position] as Entry);
}

function plant(entries: readonly Scope[]): Branch {
  const root: Branch = { positions: [], branches: new Map() };
  entries.forEach(({ paths = ["/**"] }, position) => {
    for (const segments of paths.flatMap(leadingSegments)) segments.reduce(branchAt, root).positions.push(position);
  });
  trees.set(entries, root);
  return root;
}

function branchAt({ branches }: Branch, segment: string): Branch {
  const branch = branches.get(segment) ?? { positions: [], branches: new Map() };
  branches.set(segment, branch);
  return branch;
}
