import { describeExchange, type Exchange, type Recorded } from "../../audit/exchange.ts";
import { followExchanges, readExchanges } from "../../audit/reader.ts";
import { formatSize, safeJson } from "../../audit/text.ts";
import { type Cell, type Column, formatTime, inScreenfuls, print, table } from "../terminal.ts";
import { filterOf, logPath, onProblem, type QueryOptions, query } from "./options.ts";

const COLUMNS: readonly Column[] = [
  { title: "TIME" },
  { title: "AGENT", max: 20 },
  { title: "SESSION", max: 24 },
  { title: "VERDICT" },
  { title: "CREDENTIAL", max: 20 },
  { title: "STATUS" },
  { title: "UP", right: true },
  { title: "DOWN", right: true },
  { title: "REQUEST" },
];

export async function show(options: QueryOptions & { readonly follow?: boolean }): Promise<number> {
  const layOut = table(COLUMNS);

  async function list(batches: AsyncIterable<Recorded[]>): Promise<void> {
    for await (const batch of batches) {
      const exchanges = batch.map(describeExchange);
      await print(options.json ? `${exchanges.map(safeJson).join("\n")}\n` : layOut(exchanges.flatMap(rowsOf)));
    }
  }

  if (options.follow) await list(followExchanges(logPath(options), { filter: filterOf(options), onProblem }));
  else await query(options, (log, reading) => list(inScreenfuls(readExchanges(log, reading))));
  return 0;
}

function rowsOf(exchange: Exchange): Cell[][] {
  const { time, agent, client, session, verdict, credential, status, bytesUp, bytesDown } = exchange;
  const sizes = [bytesUp, bytesDown].map((bytes) => (bytes === null ? null : formatSize(bytes)));
  const request = [requestOf(exchange), remarksOn(exchange)].filter(Boolean).join("  ");
  return [
    [formatTime(Date.parse(time)), agent ?? client, session, verdict, credential, status, ...sizes, request],
    ...exchange.hops.map((hop) => [
      "",
      "",
      "",
      hop.verdict,
      hop.credential,
      hop.status,
      "",
      "",
      `└ ${hop.cause}: ${requestOf(hop)}`,
    ]),
  ];
}

export function requestOf({
  method,
  url,
}: {
  method?: string | null | undefined;
  url?: string | null | undefined;
}): string {
  return [method, url].filter(Boolean).join(" ");
}

function remarksOn({ code, reason, outcome, echo }: Exchange): string {
  const remarks = [
    outcome === "cut" || outcome === "abandoned" ? outcome : undefined,
    outcome === null ? "no outcome: still open, or lost in a crash" : undefined,
    [code, reason].filter(Boolean).join(": "),
    echo && `echoed secret ${echo}`,
  ].filter(Boolean);
  return remarks.length > 0 ? `(${remarks.join("; ")})` : "";
}
