import { resolve } from "node:path";
import { codeOf, type Recorded } from "../../audit/exchange.ts";
import { admitsEnded, admitsIntent } from "../../audit/filter.ts";
import { readExchanges } from "../../audit/reader.ts";
import { createReplayer, dependsOnHistory, type Replay, type Ruling } from "../../audit/replay.ts";
import { safeJson } from "../../audit/text.ts";
import { loadRules } from "../../rules/load.ts";
import { type Cell, counted, formatTime, print, table, warn } from "../terminal.ts";
import { type QueryOptions, query } from "./options.ts";
import { requestOf } from "./show.ts";
import { caveats, type TrustOptions, verifyChosen } from "./verify.ts";

type Options = QueryOptions & TrustOptions & { readonly against?: string; readonly changed?: boolean };

export async function replay(options: Options): Promise<number> {
  const against = options.against === undefined ? undefined : loadRules(resolve(options.against));
  const decideAgain = createReplayer(against);
  const layOut = table(["TIME", "AGENT", "RESULT", "RECORDED", "REPLAYED", "REQUEST"].map((title) => ({ title })));
  const totals = { same: 0, differs: 0, unknown: 0, recorded: 0 };

  return query(options, async (log, reading) => {
    const verification = await verifyChosen(log, options);
    for (const caveat of caveats(verification)) warn(caveat);
    if (!verification.ok) {
      warn("The log failed verification, so it was not replayed. `postern audit show` still reads it.");
      return 1;
    }
    // If the reader of the output leaves early, the rest is unjudged, and that is not a yes.
    process.exitCode = 1;
    const { filter = {} } = reading;
    // What a filter hides may have labelled the session all the same.
    const read = dependsOnHistory(against) ? { session: filter.session, until: filter.until } : filter;
    for await (const batch of readExchanges(log, { ...reading, filter: read })) {
      const listed: [Recorded, Replay][] = [];
      for (const exchange of batch) {
        const replayed = decideAgain(exchange);
        if (read !== filter && !(admitsIntent(filter, exchange.intent) && admitsEnded(filter, exchange))) continue;
        totals[replayed.result] += exchange.count ?? 1;
        if (!options.changed || replayed.result === "differs" || replayed.result === "unknown")
          listed.push([exchange, replayed]);
      }
      await print(options.json ? listed.map(jsonLine).join("") : layOut(listed.map(row)));
    }
    const { same, differs, unknown, recorded } = totals;
    const all = counted(same + differs + unknown + recorded, "exchange");
    const conclusion = `${all}: ${same} same, ${differs} different, ${unknown} unknown, ${recorded} not decided by rules`;
    if (options.json) warn(conclusion);
    else await print(`${conclusion}\n`);
    return differs + unknown > 0 ? 1 : 0;
  });
}

function jsonLine([exchange, { result, hop, was, now, reason }]: [Recorded, Replay]): string {
  const { id, time, agent = null, session = null, method = null, url = null } = exchange.intent;
  const effect = { code: codeOf(exchange) ?? null, status: exchange.outcome?.status ?? null, count: exchange.count };
  const when = new Date(time).toISOString();
  return `${safeJson({ id, time: when, agent, session, method, url, result, hop, was, now, reason, ...effect })}\n`;
}

function row([exchange, { result, hop, was, now, reason }]: [Recorded, Replay]): Cell[] {
  const { intent, hops } = exchange;
  const later = codeOf(exchange);
  const remarks = [
    hop && `hop ${hop}: ${hops[hop - 1]?.hop.url}`,
    result === "same" ? undefined : reason,
    later && later !== was.code && `then ${later}`,
    exchange.count && `${exchange.count} counted`,
  ].filter(Boolean);
  const request = requestOf(intent) + (remarks.length > 0 ? `  (${remarks.join("; ")})` : "");
  return [formatTime(intent.time), intent.agent ?? intent.client, result, describe(was), now && describe(now), request];
}

function describe({ verdict, code, rule, credential }: Ruling): string {
  if (verdict === "deny") return `deny ${code}`;
  return `allow${rule ? ` by ${rule}` : ""}${credential ? ` with ${credential}` : ""}`;
}
