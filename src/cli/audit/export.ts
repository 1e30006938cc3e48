import { createRequire } from "node:module";
import { toCsv } from "../../audit/export-csv.ts";
import { toHar } from "../../audit/export-har.ts";
import { toOtlp } from "../../audit/export-otlp.ts";
import { readExchanges } from "../../audit/reader.ts";
import { print } from "../terminal.ts";
import { type QueryOptions, query } from "./options.ts";

const FORMATS = { csv: toCsv, har: toHar, otlp: toOtlp };

export function exportLog(options: QueryOptions & { readonly format: keyof typeof FORMATS }): Promise<number> {
  const { version } = createRequire(import.meta.url)("../../../package.json");
  return query(options, async (log, reading) => {
    for await (const text of FORMATS[options.format](
      readExchanges(log, { ...reading, captures: options.format === "har" }),
      version,
    ))
      await print(text);
    return 0;
  });
}
