import { readFileSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { toCsv } from "../../src/audit/export-csv.ts";
import { toHar } from "../../src/audit/export-har.ts";
import { toOtlp } from "../../src/audit/export-otlp.ts";
import { readExchanges } from "../../src/audit/reader.ts";
import { createReplayer } from "../../src/audit/replay.ts";
import { findLog } from "../../src/audit/source.ts";
import { summarize } from "../../src/audit/summary.ts";
import { formatTime } from "../../src/cli/terminal.ts";
import { exchangesIn, filesOf, intent, outcome, snapshotOf, writeChain } from "./logs.ts";

const GUARDED = snapshotOf({
  version: 1,
  rules: [
    { origin: "https://api.test", paths: ["/mcp"], labels: { refuse: ["private"] }, mcp: { tools: ["get"] } },
    { origin: "https://api.test", paths: ["/graphql"], graphql: { operations: ["query"] } },
  ],
});
const RECORDS = [
  { intent: intent("mcp", { labels: ["web"], mcp: { methods: ["tools/call"], tools: ["get"] } }) },
  { outcome: outcome("mcp", { labelsAdded: ["web"], body: { type: "text/plain", size: 1, sha256: "00" } }) },
  { intent: intent("graphql", { graphql: { operations: ["query"], fields: ["me"] } }) },
  { refusals: { time: 1, until: 2, client: "127.0.0.1", code: "no_rule", count: 3 } },
  { lost: { time: 1, outcomes: 2 } },
];
const WRONG = [null, 8.64e15 - 1, "text", [7], {}, { toString: 0, valueOf: 0 }];

/** Every copy of `value` that has one of its parts replaced. */
function* spoilt(value) {
  yield* WRONG;
  if (typeof value !== "object") return;
  for (const [key, part] of Object.entries(value))
    for (const wrong of spoilt(part)) yield Object.assign(structuredClone(value), { [key]: wrong });
}

async function logWriter() {
  const [file] = filesOf((await writeChain([])).folder);
  const [header] = readFileSync(file, "utf8").split("\n");
  return (records) => {
    writeFileSync(file, `${[header, ...records.map((record) => JSON.stringify(record))].join("\n")}\n`);
    return file;
  };
}

it("lets no malformed field crash a reader, or cost another exchange its place", async () => {
  const write = await logWriter();
  for (const [index, record] of RECORDS.entries()) {
    const copies = [...spoilt(record)];
    const file = write([...copies.flatMap((copy) => RECORDS.with(index, copy)), { intent: intent("last") }]);
    const read = () => readExchanges(findLog(file), { onProblem() {} });
    const replay = createReplayer(GUARDED);
    for await (const batch of read()) for (const exchange of batch) replay(exchange);
    for (const format of [toCsv, toHar, toOtlp])
      for await (const text of format(read(), "1")) expect(text).toBeTruthy();
    expect(formatTime((await summarize(findLog(file), {}, 10)).total.last)).toMatch(/^\d{4}-/);
    expect((await exchangesIn(file)).at(-1).id).toBe("last");
  }
});

it.each([
  { labels: "private" },
  { mcp: "tools/call" },
  { mcp: { methods: ["tools/call"] } },
  { mcp: { uninspectable: {} } },
  { graphql: { operations: ["query"], fields: [null] } },
])("reports the fact %j, and reads a whole one", async (fact) => {
  const write = await logWriter();
  const file = write([{ intent: intent("bad", fact) }, { intent: intent("good", { mcp: { uninspectable: "why" } }) }]);
  const problems = [];
  const exchanges = await exchangesIn(file, { onProblem: (problem) => problems.push(problem) });
  expect(exchanges.map(({ id }) => id)).toEqual(["good"]);
  expect(problems).toEqual([expect.stringMatching(/:2 is not a record/)]);
});
