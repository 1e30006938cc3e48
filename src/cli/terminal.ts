import { once } from "node:events";
import { escapeControls } from "../audit/text.ts";

const BAR_WIDTH = 30;
const BAR_DELAY_MS = 300;
const BAR_EVERY_MS = 100;
const SCREENFUL = 200;

export type Cell = string | number | null | undefined;

export interface Column {
  readonly title: string;
  readonly right?: true;
  /** A longer cell pushes its own row out of line, not the whole table. */
  readonly max?: number;
}

let barIsDrawn = false;
let lastFormatted = { second: -1, text: "" };

/** Makes text from an agent or origin harmless on a terminal. */
export function plain(text: Cell): string {
  return escapeControls(String(text ?? "-"));
}

/** Writes to stdout, and waits for a slow reader. */
export async function print(text: string): Promise<void> {
  if (text === "") return;
  if (process.stdout.isTTY) eraseBar();
  if (!process.stdout.write(text)) await once(process.stdout, "drain");
}

export function warn(message: string): void {
  eraseBar();
  console.error(plain(message));
}

/** Gives a function that lays out rows, under a heading the first time. Columns only ever widen, so rows can stream. */
export function table(columns: readonly Column[]): (rows: readonly (readonly Cell[])[]) => string {
  const widths = columns.map(() => 0);
  let heading = [columns.map(({ title }) => title)];

  function pad(cell: string, index: number): string {
    const width = widths[index] ?? 0;
    return columns[index]?.right ? cell.padStart(width) : cell.padEnd(width);
  }

  return (rows) => {
    if (rows.length === 0) return "";
    const cells = [...heading, ...rows.map((row) => row.map(plain))];
    heading = [];
    for (const [index, { max = 48 }] of columns.entries()) {
      for (const row of cells) widths[index] = Math.max(widths[index] ?? 0, Math.min(row[index]?.length ?? 0, max));
    }
    return cells.map((row) => `${row.map(pad).join("  ").trimEnd()}\n`).join("");
  };
}

/** Joins small batches, so that a short table is laid out at once and its columns do not widen half way down. */
export async function* inScreenfuls<T>(batches: AsyncIterable<T[]>): AsyncGenerator<T[]> {
  let rows: T[] = [];
  for await (const batch of batches) {
    rows = rows.concat(batch);
    if (rows.length >= SCREENFUL) yield rows.splice(0);
  }
  if (rows.length > 0) yield rows;
}

/** Runs `work` with a bar on stderr, if that is a terminal and the work takes long enough to need one. */
export async function withProgress<T>(
  label: string,
  total: number,
  work: (advance: (amount: number) => void) => Promise<T>,
): Promise<T> {
  let done = 0;
  let nextDraw = process.stderr.isTTY ? performance.now() + BAR_DELAY_MS : Infinity;
  try {
    return await work((amount) => {
      done += amount;
      if (performance.now() < nextDraw) return;
      nextDraw = performance.now() + BAR_EVERY_MS;
      const share = done < total ? done / total : 1;
      const bar = "█".repeat(Math.round(share * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
      process.stderr.write(`\r${label} ${bar} ${Math.floor(share * 100)}%`);
      barIsDrawn = true;
    });
  } finally {
    eraseBar();
  }
}

function eraseBar(): void {
  if (barIsDrawn) process.stderr.write("\r\u001b[K");
  barIsDrawn = false;
}

/** In the local zone, which is how `--since` reads it back. */
export function formatTime(time: number): string {
  const second = Math.floor(time / 1000);
  if (second !== lastFormatted.second) {
    const local = new Date(time - new Date(time).getTimezoneOffset() * 60_000);
    lastFormatted = { second, text: local.toISOString().slice(0, 19).replace("T", " ") };
  }
  return lastFormatted.text;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
