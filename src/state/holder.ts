import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";

/** A process that holds something for as long as it lives. */
export interface Holder {
  /** Where its `pid` has meaning. */
  readonly place: string;
  readonly pid: number;
}

let place: string | undefined;

export function thisProcess(): Holder {
  place ??= placeOfThisProcess();
  return { place, pid: process.pid };
}

/** True only when that is certain. */
export function hasDied(holder: Holder): boolean {
  if (holder.place !== thisProcess().place) return false;
  try {
    process.kill(holder.pid, 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}

function placeOfThisProcess(): string {
  try {
    // Containers may share a host name and still number their processes apart.
    return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${readlinkSync("/proc/self/ns/pid")}`;
  } catch {
    return hostname();
  }
}
