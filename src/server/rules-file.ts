import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { parseRules, readRulesText } from "../rules/load.ts";
import type { Snapshot } from "../rules/types.ts";
import type { Vault } from "../state/vault.ts";
import { withoutGrowth } from "./heap.ts";
import type { Rules, Service } from "./service.ts";
import { watchFiles } from "./watch.ts";

/** Settings that are read once, when the proxy starts. */
const FIXED = ["listen", "admin", "cluster"] as const;

export interface RulesFile {
  readonly first: Rules;
  /** From now on, reloads `service` when the rules or a secret have changed. Gives a way to reload at once. */
  follow(service: Service): () => void;
}

/** Reads the rules, and watches them from that moment, so that no change is missed while the proxy starts. */
export function openRulesFile(path: string, vault: Vault, logger: Logger): RulesFile {
  let started!: (service: Service) => void;
  let reloading = new Promise<Service>((resolve) => {
    started = resolve;
  });
  const watcher = watchFiles(reload);
  let watched = [path];
  let queued = false;

  function read(): Rules {
    watcher.watch(watched);
    const text = readRulesText(path);
    const snapshot = withoutGrowth(() => parseRules(text, path));
    const files = [path, ...filesOf(snapshot, vault)];
    if (isDeepStrictEqual(files, watched)) return { path, text, snapshot };
    watched = files;
    watcher.watch(watched);
    // Compiling takes a while, and an edit made meanwhile would now pass for no change.
    return readRulesText(path) === text ? { path, text, snapshot } : read();
  }

  function reload(): void {
    // One that has not begun will read this change too. Signals that come faster than reloads must not pile up.
    if (queued) return;
    queued = true;
    reloading = reloading.then(async (service) => {
      queued = false;
      try {
        const rules = read();
        await service.apply(rules);
        for (const key of FIXED) {
          const changed = JSON.stringify(rules.snapshot[key]) !== JSON.stringify(first.snapshot[key]);
          if (changed) logger.warn(`a change to ${key} takes effect at the next start`);
        }
        logger.info({ rules: rules.snapshot.hash }, "rules reloaded");
      } catch (error) {
        logger.error({ error: (error as Error).message }, "rules not reloaded");
      }
      return service;
    });
  }

  const first = read();
  return {
    first,
    follow(service): () => void {
      started(service);
      return reload;
    },
  };
}

/** The files, beside the rules, whose change calls for a reload. */
function filesOf({ agents, credentials, upstream }: Snapshot, vault: Vault): string[] {
  const tokens = [...agents.values()].flatMap(({ token }) => token ?? []);
  const sources = [...tokens, ...[...credentials.values()].flatMap(({ sources }) => sources)];
  const files = sources.flatMap((source) => {
    if ("vault" in source) return vault.pathOf(source.vault);
    return "file" in source ? source.file : [];
  });
  return [...upstream.ca, ...files];
}
