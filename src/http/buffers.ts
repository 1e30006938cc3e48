import { setDefaultHighWaterMark } from "node:stream";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const COLLECT_EVERY = 4 * 1024 * 1024;
/** With smaller pieces, V8 makes enough garbage of its own to collect in time. */
const SMALLEST_COUNTED = 4096;

/** How far a sender may run ahead of its reader, in a channel or in a socket's own buffer. */
export const HIGH_WATER = 256 * 1024;

// For every stream of the process. TLS gives 16 KiB at a time. With room for several, they leave in one write.
setDefaultHighWaterMark(false, HIGH_WATER);

let uncollected = 0;
let collect: ((options: { type: "minor" }) => void) | undefined;

/**
 * Frees the buffers of streamed bodies while they are young. They take almost none of V8's own heap, so it would
 * leave them to pile up and then run a full collection, which cost nearly half the CPU of a download.
 */
export function noteGarbage(bytes: number): void {
  if (bytes < SMALLEST_COUNTED) return;
  uncollected += bytes;
  if (uncollected < COLLECT_EVERY) return;
  uncollected = 0;
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc");
  }
  collect?.({ type: "minor" });
}
