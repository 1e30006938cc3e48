import { deflateRawSync, inflateRawSync } from "node:zlib";
import { LRUCache } from "lru-cache";
import { decisionsOf, type Recorded, type RecordedRules } from "../audit/exchange.ts";

const BLOCK_ROWS = 256;
const BLOCK_TEXT = 1024 * 1024;

/** Whole exchanges by row number, compressed in blocks so that a million fit in memory. */
export interface Archive {
  /** Gives the new row's number. */
  add(exchange: Recorded): number;
  get(row: number): Recorded;
  /** The rows whose id, parent, methods or URLs hold this text, in any letter case. */
  search(text: string): number[];
  /** The newest row that has this id. */
  find(id: string): Recorded | undefined;
}

interface Block {
  readonly firstRow: number;
  readonly records: Buffer;
  /** What `search` looks in, uncompressed, and the offset at which each row's part ends. */
  readonly words: Buffer;
  readonly ends: Uint32Array;
}

export function createArchive(): Archive {
  const blocks: Block[] = [];
  const unpacked = new LRUCache<Block, string[]>({ max: 8 });
  const rules: (RecordedRules | undefined)[] = [];
  const rulesNumbers = new Map<RecordedRules | undefined, number>();
  let tail = { firstRow: 0, records: [] as string[], words: [] as string[], size: 0 };

  function numberOf(snapshot: RecordedRules | undefined): number {
    if (!rulesNumbers.has(snapshot)) rulesNumbers.set(snapshot, rules.push(snapshot) - 1);
    return rulesNumbers.get(snapshot) as number;
  }

  function seal(): void {
    const { firstRow, records, words } = tail;
    const ends = new Uint32Array(words.length);
    for (const [index, text] of words.entries()) ends[index] = (ends[index - 1] ?? 0) + Buffer.byteLength(text);
    // Copied, because zlib's result is a view of a larger buffer.
    const packed = Buffer.from(deflateRawSync(records.join("\n"), { level: 1 }));
    blocks.push({ firstRow, records: packed, words: Buffer.from(words.join("")), ends });
    tail = { firstRow: firstRow + records.length, records: [], words: [], size: 0 };
  }

  function add(exchange: Recorded): number {
    if (tail.records.length >= BLOCK_ROWS || tail.size >= BLOCK_TEXT) seal();
    const hops = exchange.hops.map((hop) => ({ ...hop, rules: numberOf(hop.rules) }));
    const record = JSON.stringify({ ...exchange, rules: numberOf(exchange.rules), hops });
    const requests = decisionsOf(exchange).map(({ method = "", url = "" }) => `${method} ${url}`);
    tail.words.push(`\t${exchange.intent.id}\n${exchange.intent.parent ?? ""}\n${requests.join("\n")}\n`.toLowerCase());
    tail.size += record.length;
    return tail.firstRow + tail.records.push(record) - 1;
  }

  function recordAt(row: number): string | undefined {
    if (row >= tail.firstRow) return tail.records[row - tail.firstRow];
    const block = blocks[firstWhere(blocks, ({ firstRow }) => firstRow > row) - 1] as Block;
    const records = unpacked.get(block) ?? inflateRawSync(block.records).toString().split("\n");
    unpacked.set(block, records);
    return records[row - block.firstRow];
  }

  function get(row: number): Recorded {
    const exchange = JSON.parse(recordAt(row) as string);
    for (const part of [exchange, ...exchange.hops]) part.rules = rules[part.rules];
    return exchange;
  }

  function search(text: string): number[] {
    const wanted = text.toLowerCase();
    const needle = Buffer.from(wanted);
    const rows: number[] = [];
    for (const { firstRow, words, ends } of blocks) {
      let index = 0;
      for (let at = words.indexOf(needle); at >= 0 && at < words.length; at = words.indexOf(needle, ends[index])) {
        while ((ends[index] as number) <= at) index++;
        rows.push(firstRow + index);
      }
    }
    for (const [index, words] of tail.words.entries()) if (words.includes(wanted)) rows.push(tail.firstRow + index);
    return rows;
  }

  function find(id: string): Recorded | undefined {
    const row = search(`\t${id}\n`).findLast((candidate) => get(candidate).intent.id === id);
    return row === undefined ? undefined : get(row);
  }

  return { add, get, search, find };
}

/** A binary search, for a test that holds from some place in the list to its end. */
export function firstWhere<Item>(list: ArrayLike<Item>, holds: (item: Item) => boolean): number {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (holds(list[middle] as Item)) high = middle;
    else low = middle + 1;
  }
  return low;
}
