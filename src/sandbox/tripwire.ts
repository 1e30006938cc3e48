import { watch } from "node:fs";
import { dirname } from "node:path";
import { entryAt } from "./paths.ts";

/** Linux drops a mount when its file is replaced from outside, as editors do, and leaves the new file unguarded. */
export function onReplaced(paths: readonly string[], tripped: (path: string) => void): void {
  for (const path of paths) {
    const inode = entryAt(path)?.ino;
    const watcher = watch(dirname(path), { persistent: false }, () => {
      if (entryAt(path)?.ino === inode) return;
      watcher.close();
      tripped(path);
    });
  }
}
