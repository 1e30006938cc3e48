import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** Both halves. Left alone it grows to 128 MiB on a large machine, and is no faster for it. */
const LARGEST_YOUNG_GENERATION = 32 * 1024 * 1024;
const LOOK_EVERY_MS = 250;

/** Fits V8's collector to a process whose objects nearly all end with their request. */
export function tuneHeap(): void {
  // A busy moment would otherwise convince it that some of them live long, for good, at a third more CPU.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // The largest size can be set only as Node starts, but growth can be stopped at any time.
  let growing = true;
  setInterval(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space")?.space_size ?? 0;
    if (growing === young < LARGEST_YOUNG_GENERATION) return;
    growing = !growing;
    setFlagsFromString(`--semi-space-growth-factor=${growing ? 2 : 1}`);
  }, LOOK_EVERY_MS).unref();
}
