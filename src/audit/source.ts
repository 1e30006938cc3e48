import { createReadStream, existsSync, statSync } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { firstLine } from "./ends.ts";
import { isGzipped, type LogFile, listChains, listStrays } from "./folder.ts";
import { FORMAT_VERSION, type Header, parseRecord } from "./format.ts";

const CHUNK_SIZE = 64 * 1024;
/** Well above the longest record, which is a snapshot of the largest rules file. */
const MAX_LINE_SIZE = 64 * 1024 * 1024;

/** The log cannot be read, for a reason that the message gives. */
export class LogError extends Error {}

/** Whether the fault is in the log's files or in access to them, and so is the user's to mend. */
export function isUnreadable(error: unknown): error is Error {
  return error instanceof LogError || (error instanceof Error && "syscall" in error);
}

export interface Log {
  readonly chains: ReadonlyMap<string, readonly LogFile[]>;
  readonly strays: readonly string[];
  /** One file was asked for, so the absence of the others means nothing. */
  readonly partial: boolean;
  /** On disk, which is what progress counts. */
  readonly size: number;
}

/** Lists a folder of log files, or one file of any name. A folder that is not there yet is an empty log. */
export function findLog(path: string): Log {
  if (!existsSync(path)) return { chains: new Map(), strays: [], partial: false, size: 0 };
  const stats = statSync(path);
  if (stats.isDirectory()) {
    const chains = listChains(path);
    const sizes = [...chains.values()].flat().map((file) => statSync(file.path, { throwIfNoEntry: false })?.size ?? 0);
    return { chains, strays: listStrays(path), partial: false, size: sizes.reduce((sum, size) => sum + size, 0) };
  }
  const header = readHeader(path)?.header;
  if (!header) throw new LogError(`${path} is not a Postern audit log: its first line is not a header`);
  const file = { path, chain: header.chain, number: header.file };
  return { chains: new Map([[file.chain, [file]]]), strays: [], partial: true, size: stats.size };
}

/** What a file's first line claims, unverified. */
function readHeader(path: string): { header: Header; line: string } | undefined {
  let line: string;
  try {
    line = firstLine(path) ?? "";
  } catch (cause) {
    throw unreadable(path, cause);
  }
  const header = parseRecord(line)?.header;
  if (header && header.version > FORMAT_VERSION) {
    throw new LogError(`${path} is in log format ${header.version}; this Postern reads format ${FORMAT_VERSION}`);
  }
  return header ? { header, line } : undefined;
}

/** Like `readHeader`, but leaves a file that cannot be opened for `readLines` to report in its turn. */
export function peekHeader(path: string): ReturnType<typeof readHeader> {
  try {
    return readHeader(path);
  } catch (error) {
    if ((error as Error).cause) return undefined;
    throw error;
  }
}

export interface Lines {
  readonly lines: readonly string[];
  /** The offset in the text just after them. */
  readonly end: number;
  /** Comes last, if the file does not end in a line break. */
  readonly unfinished?: string;
}

/** Streams a file's lines from an offset in its text. */
export async function* readLines(
  path: string,
  start: number,
  onBytes?: (count: number) => void,
): AsyncGenerator<Lines> {
  const gzipped = isGzipped(path);
  const file = createReadStream(path, { start: gzipped ? 0 : start, highWaterMark: CHUNK_SIZE });
  const text: Readable = gzipped ? pipeline(file, createGunzip({ chunkSize: CHUNK_SIZE }), () => {}) : file;
  let offset = gzipped ? 0 : start;
  let end = start;
  let held: Buffer[] = [];
  let reported = 0;
  try {
    for await (const whole of text as AsyncIterable<Buffer>) {
      onBytes?.(file.bytesRead - reported);
      reported = file.bytesRead;
      const chunk = whole.subarray(Math.max(0, start - offset));
      offset += whole.length;
      const cut = chunk.lastIndexOf(0x0a) + 1;
      if (cut > 0) {
        const lines = decode([...held, chunk.subarray(0, cut - 1)], end).split("\n");
        end = offset - chunk.length + cut;
        held = [];
        yield { lines: lines.map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line)), end };
      }
      held.push(chunk.subarray(cut));
      if (offset - end > MAX_LINE_SIZE) throw new Error("it has a line longer than any record");
    }
  } catch (cause) {
    throw unreadable(path, cause);
  }
  if (offset > end) yield { lines: [], end, unfinished: decode(held, end) };
}

function decode(parts: readonly Buffer[], offset: number): string {
  const text = Buffer.concat(parts).toString();
  return offset === 0 ? text.replace(/^\uFEFF/, "") : text;
}

function unreadable(path: string, cause: unknown): LogError {
  return new LogError(`cannot read ${path}: ${(cause as Error).message}`, { cause });
}
