import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** Both halves. Left alone it grows to 128 MiB on a large machine, and is no faster for it. */
const LARGEST_YOUNG_GENERATION = 32 * 1024 * 1024;
const LOOK_EVERY_MS = 250;

let growing = true;

/** Fits V8's collector to a process whose objects nearly all end with their request. */
export function tuneHeap(): void {
  // A busy moment would otherwise convince it that some of them live long, for good, at a third more CPU.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // It would leave room for three times as much garbage as there are live objects, and closed sockets hold more outside.
  setFlagsFromString("--heap-growing-percent=30");
  // The largest size can be set only as Node starts, but growth can be stopped at any time.
  setInterval(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space")?.space_size ?? 0;
    if (growing === young < LARGEST_YOUNG_GENERATION) return;
    growing = !growing;
    allowGrowth(growing);
  }, LOOK_EVERY_MS).unref();
}

/** For long work that keeps most of what it makes. V8 would answer it with the largest young generation, and keep that. */
export function withoutGrowth<Result>(work: () => Result): Result {
  allowGrowth(false);
  try {
    return work();
  } finally {
    allowGrowth(growing);
  }
}

function allowGrowth(allowed: boolean): void {
  setFlagsFromString(`--semi-space-growth-factor=${allowed ? 2 : 1}`);
}
