import { readExchanges } from "../audit/reader.ts";
import { findLog } from "../audit/source.ts";
import { loadPlayback, type Playback } from "../exchange/playback.ts";
import { logPath, onProblem } from "./audit/options.ts";
import { caveats, type TrustOptions, verifyChosen } from "./audit/verify.ts";
import { UsageError } from "./errors.ts";
import { warn } from "./terminal.ts";

/** Verifies a log, and loads what it captured. */
export async function openPlayback(path: string, given: TrustOptions): Promise<Playback> {
  const options = { ...given, log: path };
  const log = findLog(logPath(options));
  const verification = await verifyChosen(log, options);
  for (const caveat of caveats(verification)) warn(caveat);
  if (!verification.ok) throw new UsageError("--playback: the log failed verification, so it is not played back");
  const playback = await loadPlayback(readExchanges(log, { captures: true, onProblem }));
  if (playback.exchanges > 0) return playback;
  throw new UsageError('--playback: the log has no captured exchange. Record one under a rule with "capture: true"');
}
