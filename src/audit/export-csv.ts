import { describeExchange, type Exchange, type Recorded } from "./exchange.ts";
import { escapeControls } from "./text.ts";

const FIELDS = [
  "id",
  "time",
  "agent",
  "session",
  "client",
  "method",
  "url",
  "verdict",
  "code",
  "rule",
  "credential",
  "sent",
  "address",
  "via",
  "protocol",
  "status",
  "outcome",
  "bytesUp",
  "bytesDown",
  "durationMs",
  "parent",
  "echo",
  "reason",
  "rules",
] as const satisfies readonly (keyof Exchange)[];
const HEAD = [...FIELDS, "bodyType", "bodySha256", "hops", "count"];

/** RFC 4180, with a row for each exchange. */
export async function* toCsv(batches: AsyncIterable<Recorded[]>): AsyncGenerator<string> {
  yield `${HEAD.join(",")}\r\n`;
  for await (const batch of batches) yield batch.map((recorded) => row(describeExchange(recorded))).join("");
}

function row(exchange: Exchange): string {
  const { body, hops, count = 1 } = exchange;
  const values = [
    ...FIELDS.map((field) => exchange[field]),
    body?.type,
    body?.sha256,
    hops.map((hop) => hop.url).join(" "),
    count,
  ];
  return `${values.map(cell).join(",")}\r\n`;
}

function cell(value: unknown): string {
  if (typeof value === "number") return String(value);
  // A spreadsheet runs a cell that begins like a formula, and in many locales it also splits cells at a semicolon.
  const text = escapeControls(String(value ?? "")).replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
