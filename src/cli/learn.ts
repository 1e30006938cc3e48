import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { type Lesson, learn as learnFrom, type Proposal } from "../audit/learn.ts";
import { readExchanges } from "../audit/reader.ts";
import { safeJson } from "../audit/text.ts";
import { type QueryOptions, query } from "./audit/options.ts";
import { counted, plain, print } from "./terminal.ts";

export async function learn(options: QueryOptions): Promise<number> {
  await print(fragment(await query(options, (log, reading) => learnFrom(readExchanges(log, reading), isPrivate))));
  return 0;
}

function isPrivate(host: string): boolean {
  return isIP(host) ? ipaddr.process(host).range() !== "unicast" : /(^|\.)(localhost|internal|local)$/.test(host);
}

function fragment({ proposals, skipped }: Lesson): string {
  const leftOut = [...skipped].map(([reason, count]) => `# Left out: ${counted(count, "request")}, ${plain(reason)}.`);
  const rules =
    proposals.length === 0
      ? ["# No refused request calls for a new rule.", "rules: []"]
      : ["# An agent chose these requests. Read each rule before you add it.", "rules:", ...proposals.flatMap(rule)];
  return `${[...leftOut, ...rules].join("\n")}\n`;
}

// Every value is written as JSON, so that nothing an agent sent can become YAML structure.
function rule({ origin, agent, methods, paths }: Proposal): string[] {
  return [
    `  - origin: ${safeJson(origin)}`,
    `    agents: [${safeJson(agent)}]`,
    `    methods: [${methods.map(safeJson).join(", ")}]`,
    "    paths:",
    ...[...paths].map(([path, count]) => `      - ${safeJson(path)} # refused ${counted(count, "time")}`),
  ];
}
