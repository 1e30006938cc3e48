import { statSync } from "node:fs";

const POLL_MS = 250;
const STILL_MS = 1000;

export interface Watcher {
  /** Takes the files as they are now for unchanged. Call it just before they are read. */
  watch(paths: readonly string[]): void;
  close(): void;
}

/**
 * Calls `onChange` when files have changed and then been still for a second, so that none is read half written.
 * It polls, because events are lost when an editor replaces a file or Kubernetes swaps a link above it.
 */
export function watchFiles(onChange: () => void): Watcher {
  let paths: readonly string[] = [];
  let seen = "";
  let changedAt: number | undefined;
  const timer = setInterval(() => {
    const now = stateOf(paths);
    if (now !== seen) changedAt = performance.now();
    seen = now;
    if (changedAt === undefined || performance.now() - changedAt < STILL_MS) return;
    changedAt = undefined;
    onChange();
  }, POLL_MS).unref();
  return {
    watch(next): void {
      paths = [...new Set(next)];
      seen = stateOf(paths);
      changedAt = undefined;
    },
    close: () => clearInterval(timer),
  };
}

function stateOf(paths: readonly string[]): string {
  const states = paths.map((path) => {
    try {
      const { ino, size, mtimeMs, ctimeMs } = statSync(path);
      return `${ino} ${size} ${mtimeMs} ${ctimeMs}`;
    } catch {
      return "unreadable";
    }
  });
  return states.join();
}
