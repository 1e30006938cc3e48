import { statSync } from "node:fs";
import type { SecureContext } from "node:tls";
import type { Logger } from "pino";
import type { StateFolder } from "../state/folder.ts";
import { endOf } from "./authority-file.ts";
import { DAY } from "./certificates.ts";
import { createLeaves } from "./leaves.ts";
import { authorityFiles, loadSuccession, type Succession } from "./store.ts";

const POLL_MS = 1000;
const RETRY_MS = 60_000;
const WARN_WITHIN = 30 * DAY;

/** Gives leaves from whichever CA signs at the time, so that a renewal needs no restart. */
export function followAuthority(folder: StateFolder, logger: Logger): (host: string) => SecureContext {
  let seen = stateOf(folder);
  let succession = loadSuccession(folder);
  let due = review(succession, logger);
  let leafFor = createLeaves(succession[0]);

  setInterval(() => {
    const files = stateOf(folder);
    if (files === seen && Date.now() < due) return;
    seen = files;
    try {
      // Throws if the keys have gone, where loading would make a CA that no client trusts.
      authorityFiles(folder);
      const before = succession[0].certificate;
      succession = loadSuccession(folder);
      due = review(succession, logger);
      if (succession[0].certificate.raw.equals(before.raw)) return;
      leafFor = createLeaves(succession[0]);
      logger.info({ fingerprint: succession[0].certificate.fingerprint256 }, "signing with a new CA");
    } catch (error) {
      due = Date.now() + RETRY_MS;
      logger.error({ error: (error as Error).message }, "the CA was not reloaded");
    }
  }, POLL_MS).unref();

  return (host) => leafFor(host);
}

/** Warns of a CA that is about to end without a successor, and says when to look again. */
function review([signer, ...waiting]: Succession, logger: Logger): number {
  if (waiting.length === 0 && endOf(signer) - Date.now() < WARN_WITHIN) {
    const expires = new Date(endOf(signer)).toISOString();
    logger.warn({ expires }, 'the CA expires soon; replace it with "postern ca import" or "postern ca renew"');
  }
  return Math.min(Date.now() + DAY, ...waiting.map(({ signsFrom }) => signsFrom));
}

function stateOf(folder: StateFolder): string {
  try {
    return authorityFiles(folder)
      .map((path) => `${path} ${statSync(path).ctimeMs}`)
      .join();
  } catch {
    return "unreadable";
  }
}
