import { type Group, type Summary, summarize } from "../../audit/summary.ts";
import { escapeControls, formatSize } from "../../audit/text.ts";
import { UsageError } from "../errors.ts";
import { type Cell, type Column, counted, formatTime, print, table } from "../terminal.ts";
import { type QueryOptions, query } from "./options.ts";

const TIME_FIELDS = new Set(["time", "first", "last"]);

export async function summary(options: QueryOptions & { readonly top: string }): Promise<number> {
  const top = Number(options.top);
  if (!Number.isInteger(top) || top < 1) throw new UsageError(`--top: "${options.top}" is not a whole number above 0`);
  const result = await query(options, (log, reading) => summarize(log, reading, top));
  await print(options.json ? `${escapeControls(JSON.stringify(result, isoTimes))}\n` : report(result, top));
  return 0;
}

function isoTimes(key: string, value: unknown): unknown {
  return TIME_FIELDS.has(key) ? new Date(value as number).toJSON() : value;
}

function report(
  { total, agents, sessions, credentials, origins, firstSeen, bursts, uploads }: Summary,
  top: number,
): string {
  if (total.exchanges === 0) return "No exchanges.\n";

  function section<T>(titles: readonly string[], items: readonly T[], row: (item: T) => Cell[]): string {
    const more = items.length > top ? `… and ${items.length - top} more\n` : "";
    return table(titles.map(column))(items.slice(0, top).map(row)) + more;
  }

  function groups(title: string, items: readonly Group[]): string {
    return section([title, "EXCHANGES", "REFUSED", "UP", "DOWN", "FIRST", "LAST"], items, (group) => [
      group.name,
      group.exchanges,
      group.refused,
      formatSize(group.bytesUp),
      formatSize(group.bytesDown),
      formatTime(group.first),
      formatTime(group.last),
    ]);
  }

  const period = `from ${formatTime(total.first)} to ${formatTime(total.last)}`;
  const traffic = `${formatSize(total.bytesUp)} up, ${formatSize(total.bytesDown)} down`;
  return [
    `${counted(total.exchanges, "exchange")} ${period}: ${total.refused} refused, ${traffic}\n`,
    groups("AGENT", agents),
    groups("SESSION", sessions),
    groups("CREDENTIAL", credentials),
    groups("ORIGIN", origins),
    section(["NEW ORIGIN", "FIRST SEEN", "AGENT"], firstSeen, ({ url, time, agent }) => [url, formatTime(time), agent]),
    section(["BURST OF REFUSALS", "REFUSED", "FIRST", "LAST"], bursts, ({ caller, refused, first, last }) => [
      caller,
      refused,
      formatTime(first),
      formatTime(last),
    ]),
    section(["LARGEST UPLOAD", "UP", "TIME", "AGENT", "ID"], uploads, ({ url, bytesUp, time, agent, id }) => [
      url,
      formatSize(bytesUp),
      formatTime(time),
      agent,
      id,
    ]),
  ]
    .filter(Boolean)
    .join("\n");
}

function column(title: string): Column {
  return ["EXCHANGES", "REFUSED", "UP", "DOWN"].includes(title) ? { title, right: true } : { title, max: 64 };
}
