import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Recorded } from "./exchange.ts";
import type { Filter } from "./filter.ts";
import type { LogFile } from "./folder.ts";
import { parseRecord } from "./format.ts";
import { createJoiner, type Joiner } from "./join.ts";
import { findLog, type Log, LogError, peekHeader, readLines } from "./source.ts";

const POLL_MS = 200;

export interface ReadOptions {
  readonly filter?: Filter | undefined;
  /** Gives each exchange its `capture`, if it has one. */
  readonly captures?: boolean | undefined;
  /** Something in the log was unreadable or lost. Reading goes on. */
  readonly onProblem?: ((message: string) => void) | undefined;
  /** So many more of the log's `size` have been read. */
  readonly onBytes?: ((count: number) => void) | undefined;
}

export interface FollowOptions extends ReadOptions {
  readonly signal?: AbortSignal | undefined;
  /** The end of the log was reached, with these still open or left open by a crash. */
  readonly onCaughtUp?: ((unfinished: Recorded[]) => void) | undefined;
}

/** How far a chain has been read. */
interface Cursor {
  readonly joiner: Joiner;
  readonly began: number;
  file: number;
  offset: number;
  line: number;
  closed: boolean;
}

interface Stream {
  readonly began: number;
  readonly batches: AsyncGenerator<Recorded[]>;
}

/** The exchanges of all chains in the order in which they began, a batch at a time. It does not verify them. */
export function readExchanges(log: Log, options: ReadOptions = {}): AsyncGenerator<Recorded[]> {
  return merge(
    [...log.chains.values()].map((files) => {
      const cursor = newCursor(files, options);
      return { began: cursor.began, batches: readChain(files, cursor, "all", options) };
    }),
  );
}

/** The exchanges that have ended, and then each further one as it ends, from new files and processes too. */
export async function* followExchanges(path: string, options: FollowOptions = {}): AsyncGenerator<Recorded[]> {
  const cursors = new Map<string, Cursor>();
  while (!options.signal?.aborted) {
    const streams: Stream[] = [];
    for (const [chain, files] of findLog(path).chains) {
      const cursor = cursors.get(chain) ?? newCursor(files, options);
      cursors.set(chain, cursor);
      if (!cursor.closed) streams.push({ began: cursor.began, batches: readChain(files, cursor, "ended", options) });
    }
    yield* merge(streams);
    options.onCaughtUp?.([...cursors.values()].flatMap(({ closed, joiner }) => (closed ? [] : joiner.unfinished())));
    await sleep(POLL_MS);
  }
}

function newCursor([first]: readonly LogFile[], { filter = {}, captures }: ReadOptions): Cursor {
  const began = Number(first && peekHeader(first.path)?.header.time) || 0;
  return { joiner: createJoiner(filter, captures), began, file: 0, offset: 0, line: 0, closed: false };
}

async function* readChain(
  files: readonly LogFile[],
  cursor: Cursor,
  atEnd: "ended" | "all",
  { filter, onProblem, onBytes }: ReadOptions,
): AsyncGenerator<Recorded[]> {
  for (const [index, file] of files.entries()) {
    if (file.number < cursor.file) continue;
    if (file.number > cursor.file) Object.assign(cursor, { file: file.number, offset: 0, line: 0 });
    const next = files[index + 1];
    if (next && (peekHeader(next.path)?.header.previousTime ?? Infinity) < (filter?.since ?? 0)) continue;
    const place = (): string => `${basename(file.path)}:${cursor.line}`;
    try {
      for await (const { lines, end, unfinished } of readLines(file.path, cursor.offset, onBytes)) {
        const isWhole = unfinished !== undefined && atEnd === "all" && parseRecord(unfinished);
        for (const line of isWhole ? [unfinished] : lines) {
          cursor.line++;
          const record = parseRecord(line);
          if (line !== "" && !(record && cursor.joiner.add(record, place))) onProblem?.(`${place()} is not a record`);
          else if (record?.lost)
            onProblem?.(`${place()}: ${record.lost.outcomes} outcomes were lost to a failing disk`);
          if (record?.checkpoint?.final) cursor.closed = true;
        }
        cursor.offset = end;
        yield cursor.joiner.take("ordered");
      }
    } catch (error) {
      if (!(error instanceof LogError)) throw error;
      // It was gzipped or retired since it was listed. The next look at the folder will tell.
      if (atEnd === "ended" && (error.cause as NodeJS.ErrnoException).code === "ENOENT") return;
      onProblem?.(error.message);
      Object.assign(cursor, { file: file.number + 1, offset: 0, line: 0 });
    }
  }
  yield cursor.joiner.take(cursor.closed ? "all" : atEnd);
}

interface Head {
  readonly stream: Stream;
  batch: readonly Recorded[];
  index: number;
  time: number;
}

/** A chain is opened only when its time comes, so thousands of past runs cost no descriptors. */
async function* merge(streams: readonly Stream[]): AsyncGenerator<Recorded[]> {
  const waiting = streams.toSorted((a, b) => a.began - b.began).reverse();
  const heads: Head[] = [];
  let merged: Recorded[] = [];
  try {
    for (;;) {
      let head = heads[0];
      for (const other of heads) if (head && other.time < head.time) head = other;
      const next = waiting.at(-1);
      if (next && (!head || next.began <= head.time)) {
        heads.push({ stream: next, batch: [], index: 0, time: -Infinity });
        waiting.pop();
        continue;
      }
      if (!head) return;
      const exchange = head.batch[head.index++];
      if (exchange) {
        merged.push(exchange);
      } else {
        if (merged.length > 0) yield merged;
        merged = [];
        const { done, value } = await head.stream.batches.next();
        if (done) heads.splice(heads.indexOf(head), 1);
        else Object.assign(head, { batch: value, index: 0 });
      }
      head.time = head.batch[head.index]?.intent.time ?? -Infinity;
    }
  } finally {
    await Promise.all(heads.map((head) => head.stream.batches.return(undefined)));
  }
}
