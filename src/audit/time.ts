import { parseDuration } from "../rules/quantities.ts";

const CLOCK = String.raw`(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(z|utc|[+-]\d\d(?::?\d\d)?)?`;
const DATE_AND_TIME = new RegExp(String.raw`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[t ]\s*${CLOCK})?$`);
const TIME_OF_DAY = new RegExp(`^${CLOCK}$`);
const DAYS_AGO: Record<string, number> = { today: 0, yesterday: 1 };

/**
 * Reads a time as people type it, in the local zone unless it names one. As the `end` of a range, a whole day
 * includes that day. Throws a `RangeError` that says what is accepted.
 */
export function parseTime(written: string, edge: "start" | "end", now: number = Date.now()): number {
  const text = written.trim().toLowerCase();
  const time = text === "now" ? now : (calendarTime(withDate(text, now), edge) ?? timeAgo(text, now));
  if (time !== undefined) return time;
  throw new RangeError(
    /^\d\d?[-/.]\d\d?[-/.]\d+/.test(text)
      ? "The order of day and month is ambiguous. Put the year first, as in 2026-03-31."
      : "Give an age (90s, 2h, 7d), today, yesterday, a date (2026-03-31), a time (14:05), or both in ISO 8601.",
  );
}

function withDate(text: string, now: number): string {
  const [, word = "", rest = ""] =
    /^(today|yesterday)(.*)$/.exec(TIME_OF_DAY.test(text) ? `today ${text}` : text) ?? [];
  if (!word) return text;
  const day = new Date(now);
  day.setDate(day.getDate() - (DAYS_AGO[word] ?? 0));
  return `${day.getFullYear()}-${day.getMonth() + 1}-${day.getDate()}${rest}`;
}

function calendarTime(text: string, edge: "start" | "end"): number | undefined {
  const match = DATE_AND_TIME.exec(text);
  if (!match) return undefined;
  const [year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0] = match.slice(1, 7).map((n) => Number(n ?? 0));
  const [fraction = "0", zone] = match.slice(7);
  // `Date` would roll 30 February over into March.
  const isReal = new Date(Date.UTC(year, month - 1, day)).getUTCMonth() === month - 1;
  if (!isReal || hour > 23 || minute > 59 || second > 59) return undefined;
  const wholeDay = match[4] === undefined && edge === "end" ? 1 : 0;
  const parts = [
    year,
    month - 1,
    day + wholeDay,
    hour,
    minute,
    second,
    Number(fraction.padEnd(3, "0").slice(0, 3)),
  ] as const;
  if (zone === undefined) return new Date(...parts).getTime();
  const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d):?(\d\d)?/.exec(zone) ?? [];
  return Date.UTC(...parts) - (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}

function timeAgo(text: string, now: number): number | undefined {
  const age = text.replace(/^-|\s*ago$/g, "");
  // A bare number could be seconds, a year or a Unix time.
  const duration = /[a-z]$/.test(age) ? parseDuration(age) : undefined;
  return duration === undefined ? undefined : now - duration;
}
