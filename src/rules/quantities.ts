const MILLISECONDS = units([
  [1, "ms msec millisecond milliseconds"],
  [1000, "s sec secs second seconds"],
  [60_000, "m min mins minute minutes"],
  [3_600_000, "h hr hrs hour hours"],
  [86_400_000, "d day days"],
  [604_800_000, "w week weeks"],
  [31_557_600_000, "y yr yrs year years"],
]);

const BYTES = units([
  [1, " b byte bytes"],
  [1e3, "kb"],
  [1e6, "mb"],
  [1e9, "gb"],
  [2 ** 10, "k ki kib"],
  [2 ** 20, "m mi mib"],
  [2 ** 30, "g gi gib"],
]);

const AMOUNT = /^(\d+(?:\.\d+)?) ?([a-z]*)$/;

/** Reads `500ms`, `15m`, `2 hours` or `1h30m` into milliseconds. A bare number could be any unit, so it is not read. */
export function parseDuration(text: string): number | undefined {
  const parts = text.toLowerCase().split(/(?<=[a-z]) ?(?=\d)/);
  return whole(parts.reduce((sum, part) => sum + amount(part, MILLISECONDS), 0));
}

/** In the largest unit that loses nothing. */
export function formatDuration(milliseconds: number): string {
  const unit = ["d", "h", "m", "s"].find((it) => milliseconds % (MILLISECONDS.get(it) as number) === 0) ?? "ms";
  return milliseconds / (MILLISECONDS.get(unit) as number) + unit;
}

/** Reads `4096`, `64KiB` or `1.5 MB` into bytes. `kB` is 1,000; `KiB` and `K` are 1,024. */
export function parseSize(text: string): number | undefined {
  return whole(amount(text.toLowerCase(), BYTES));
}

export function formatSize(bytes: number): string {
  const unit = ["GiB", "MiB", "KiB"].find((it) => bytes % (BYTES.get(it.toLowerCase()) as number) === 0) ?? "B";
  return bytes / (BYTES.get(unit.toLowerCase()) as number) + unit;
}

function amount(text: string, scale: ReadonlyMap<string, number>): number {
  const [, digits, unit = ""] = AMOUNT.exec(text.trim()) ?? [];
  return Number(digits) * (scale.get(unit) ?? Number.NaN);
}

function whole(value: number): number | undefined {
  return Number.isSafeInteger(Math.round(value)) ? Math.round(value) : undefined;
}

function units(table: readonly (readonly [number, string])[]): ReadonlyMap<string, number> {
  return new Map(table.flatMap(([factor, names]) => names.split(" ").map((name) => [name, factor])));
}
