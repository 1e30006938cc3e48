import { setFlagsFromString } from "node:v8";

const FLAGS = [
  // Most of the path runs once for each request, and would take tens of thousands to reach the best compiler.
  "--invocation-count-for-turbofan=500",
  // The compiler before that one would then be used for moments, and takes 15 MiB.
  "--no-maglev",
  // The path is many small functions. Compiled as a few large ones, a lone request costs about 7% less.
  "--max-inlined-bytecode-size=2000",
  "--max-inlined-bytecode-size-small=100",
  "--max-inlined-bytecode-size-cumulative=10000",
  "--max-inlined-bytecode-size-absolute=20000",
];

/** Fits V8's compilers to a process with one hot path. Node 20's V8 lacks some of these flags. */
export function tuneCompiler(): void {
  if (Number.parseInt(process.versions.v8, 10) >= 12) setFlagsFromString(FLAGS.join(" "));
}
