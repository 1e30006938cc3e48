import { NOTHING } from "./masker.ts";
import { unreadable } from "./scan.ts";

const FRAME_MAGIC = 0xfd2fb528;
const SKIPPABLE_MAGIC = 0x184d2a5;
const RLE_BLOCK = 1;
const LARGEST_UNIT = 128 * 1024 + 8;

/**
 * Regroups a zstd stream into whole headers and blocks (RFC 8878, 3.1). A decoder says nothing of a block until all
 * of it has come, while its first half may already show half a secret.
 */
export async function* wholeZstdBlocks(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let rest = NOTHING;
  let frame: { readonly checksum: number } | undefined;

  /** The length of the unit at the start of `bytes`, or 0 if it is not all there. */
  const takeUnit = (bytes: Buffer): number => {
    if (bytes.length < (frame ? 3 : 5)) return 0;
    let next = frame;
    let length: number;
    if (frame) {
      const head = bytes.readUIntLE(0, 3);
      length = 3 + (((head >> 1) & 3) === RLE_BLOCK ? 1 : head >> 3) + (head & 1 ? frame.checksum : 0);
      if (head & 1) next = undefined;
    } else if (bytes.readUInt32LE(0) === FRAME_MAGIC) {
      const flags = bytes[4] as number;
      const singleSegment = (flags >> 5) & 1;
      const sizeBytes = flags >> 6 ? 1 << (flags >> 6) : singleSegment;
      length = 6 - singleSegment + ((1 << (flags & 3)) >> 1) + sizeBytes;
      next = { checksum: flags & 4 };
    } else if (bytes.readUInt32LE(0) >>> 4 === SKIPPABLE_MAGIC) {
      length = 8 + (bytes.length < 8 ? 0 : bytes.readUInt32LE(4));
    } else throw unreadable("its zstd data is damaged");
    if (length > LARGEST_UNIT) throw unreadable("its zstd data has a block that is too large");
    if (length > bytes.length) return 0;
    frame = next;
    return length;
  };

  for await (const piece of pieces) {
    rest = rest.length > 0 ? Buffer.concat([rest, piece]) : piece;
    let whole = 0;
    for (let unit = takeUnit(rest); unit > 0; unit = takeUnit(rest.subarray(whole))) whole += unit;
    if (whole > 0) yield rest.subarray(0, whole);
    rest = rest.subarray(whole);
  }
  if (rest.length > 0) throw unreadable("its zstd data ends within a block");
}
