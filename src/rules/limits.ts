import { parsed } from "./fields.ts";
import { formatDuration, formatSize, parseDuration, parseSize } from "./quantities.ts";
import type { Limits } from "./types.ts";
import * as z from "./zod.ts";

const SIZE_FAULT = "is not a size above zero. Write it like 64KiB or 4MiB.";
const COUNT_FAULT = "is not a whole number above zero. Write it like 100.";
/** Past this a timer overflows and fires at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

export const size = z.union([
  parsed((text) => parseSize(text) || undefined, SIZE_FAULT),
  z.int(SIZE_FAULT).min(1, SIZE_FAULT),
]);
export const count = z.int(COUNT_FAULT).min(1, COUNT_FAULT);
export const duration = parsed((text) => {
  const milliseconds = parseDuration(text);
  return milliseconds && milliseconds <= LONGEST_TIMER ? milliseconds : undefined;
}, "is not a time between 1ms and 24d. Write it with a unit, like 30s or 15m.");

export const limits = z.strictObject({
  requestHead: size.prefault("64KiB"),
  responseHead: size.prefault("256KiB"),
  handshakeTimeout: duration.prefault("30s"),
  connectTimeout: duration.prefault("10s"),
  responseTimeout: duration.prefault("15m"),
  silenceTimeout: duration.prefault("15m"),
  keptBody: size.prefault("1MiB"),
  inspectedBody: size.prefault("4MiB"),
  capturedBody: size.prefault("1MiB"),
  message: size.prefault("16MiB"),
  agentMemory: size.prefault("64MiB"),
  processMemory: size.prefault("256MiB"),
  agentConnections: count.prefault(4096),
  anonymousConnections: count.prefault(256),
  refusalsPerSecond: count.prefault(100),
  jarCookies: count.prefault(3000),
  cookieSize: size.prefault("4KiB"),
}) satisfies z.ZodType<Limits>;

/** A limit as a rules file would write it. */
export function formatLimit(key: keyof Limits, value: number): string {
  const schema: unknown = limits.shape[key].unwrap();
  if (schema === size) return formatSize(value);
  return schema === duration ? formatDuration(value) : String(value);
}
