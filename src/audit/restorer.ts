import { LRUCache } from "lru-cache";
import { restore } from "../rules/snapshot.ts";
import type { Snapshot } from "../rules/types.ts";
import type { RecordedRules } from "./exchange.ts";

/** Gives a function that compiles the rules in a log, each once, or says why it cannot. */
export function createRestorer(): (rules: RecordedRules | undefined) => Snapshot | Error {
  const restored = new LRUCache<RecordedRules, Snapshot | Error>({ max: 16, memoMethod: tryToRestore });
  return (rules) => (rules ? restored.memo(rules) : new Error("its rules are not in the log"));
}

function tryToRestore(rules: RecordedRules): Snapshot | Error {
  try {
    return restore(rules.recorded);
  } catch (error) {
    return new Error(`its rules cannot be restored: ${(error as Error).message}`);
  }
}
