// Ratios within one run, and the table.

/** A row is held against its workload's baseline if it has one, or else against Squid. */
export function withRatios(rows) {
  const find = (workload, proxy) => rows.find((row) => row.workload === workload && row.proxy === proxy);
  return rows.map(({ baseline, ...row }) => {
    const other = baseline ? find(baseline, row.proxy) : row.proxy !== "squid" && find(row.workload, "squid");
    return other ? { ...row, ratio: row.value / other.value, ratioTo: baseline ?? "squid" } : row;
  });
}

const number = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const text = (title, key) => ({ title, cell: (row) => row[key] ?? "", pad: "padEnd" });
const figure = (title, key) => ({ title, cell: (row) => (key in row ? number.format(row[key]) : ""), pad: "padStart" });

const COLUMNS = [
  text("WORKLOAD", "workload"),
  text("PROXY", "proxy"),
  figure("RESULT", "value"),
  text("UNIT", "unit"),
  { title: "RATIO", cell: (row) => row.ratio?.toFixed(2) ?? "", pad: "padStart" },
  text("TO", "ratioTo"),
  figure("PER S", "perSecond"),
  figure("BUSY %", "busyPercent"),
  figure("P50 MS", "p50Ms"),
  figure("P99 MS", "p99Ms"),
  figure("PEAK MiB", "peakMiB"),
];

export function table(rows) {
  const columns = COLUMNS.map(({ title, cell, pad }) => {
    const cells = [title, ...rows.map(cell)];
    const width = Math.max(...cells.map(({ length }) => length));
    return cells.map((content) => content[pad](width));
  });
  const line = (_, index) => columns.map((column) => column[index]).join("  ");
  return columns[0].map(line).join("\n").replace(/ +$/gm, "");
}
