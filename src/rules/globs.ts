/** The fixed runs of a glob, between its wildcards. One run alone has no wildcard. */
type Runs<Run> = readonly Run[];

/** A path glob: runs of segments between `**`, each segment runs of text between `*`. */
export type Glob = Runs<readonly Runs<string>[]>;

export function compileGlob(segments: readonly string[]): Glob {
  const runs: Runs<string>[][] = [[]];
  for (const segment of segments) {
    if (segment === "**") runs.push([]);
    else runs.at(-1)?.push(segment.split("*"));
  }
  return runs;
}

export function matchesGlob(glob: Glob, segments: readonly string[]): boolean {
  return matchesRuns(glob, segments, segmentsAt);
}

/** Matches whole names, in their letter case. `*` is any text. */
export function matchNames(patterns: readonly string[]): (name: string) => boolean {
  const exact = new Set(patterns);
  const globs = patterns.filter((pattern) => pattern.includes("*")).map((pattern) => pattern.split("*"));
  return (name) => exact.has(name) || globs.some((runs) => matchesRuns(runs, name, textAt));
}

function segmentsAt(run: readonly Runs<string>[], segments: readonly string[], start: number): boolean {
  for (let at = 0; at < run.length; at++) {
    const pattern = run[at] as Runs<string>;
    const segment = segments[start + at] as string;
    // `*` needs something to match: a server reads `/a//b` as `/a/b`, and `/a/` as the whole collection.
    if ((segment === "" && pattern.length > 1) || !matchesRuns(pattern, segment, textAt)) return false;
  }
  return true;
}

function textAt(run: string, text: string, start: number): boolean {
  return text.startsWith(run, start);
}

/** The first and last runs are anchored. Each one between takes its earliest place, so nothing is ever tried again. */
function matchesRuns<Run extends ArrayLike<unknown>, Subject extends ArrayLike<unknown>>(
  runs: Runs<Run>,
  subject: Subject,
  isAt: (run: Run, subject: Subject, start: number) => boolean,
): boolean {
  const first = runs[0] as Run;
  if (runs.length === 1) return first.length === subject.length && isAt(first, subject, 0);
  const last = runs[runs.length - 1] as Run;
  const end = subject.length - last.length;
  if (end < first.length || !isAt(first, subject, 0) || !isAt(last, subject, end)) return false;
  let start = first.length;
  for (let at = 1; at < runs.length - 1; at++) {
    const run = runs[at] as Run;
    while (start + run.length <= end && !isAt(run, subject, start)) start++;
    start += run.length;
    if (start > end) return false;
  }
  return true;
}
