import { findSecrets } from "../secrets/needles.ts";
import { Decoder } from "./codings.ts";
import { Masker } from "./masker.ts";
import { EchoedSecret, type Scan, unreadable } from "./scan.ts";
import { wholeZstdBlocks } from "./zstd-blocks.ts";

/** Compressed bytes that add almost nothing to the output could otherwise pile up without end. */
const MOST_HELD = 4 * 1024 * 1024;

type Pieces = AsyncIterable<Buffer>;

/** Passes compressed pieces on unchanged, each once all that it decodes to is known to be clean. */
export async function* vetCompressed(pieces: Pieces, coding: string, scan: Scan): AsyncGenerator<Buffer> {
  const masker = new Masker(scan.secrets);
  // A gzip member's file name and comment are not compressed, and are not part of the output.
  const undecoded = new Masker(scan.secrets);
  const decoder = new Decoder(coding);
  const held: { readonly piece: Buffer; readonly decodedUpTo: number }[] = [];
  let heldBytes = 0;
  let decoded = 0;
  try {
    for await (const piece of coding === "zstd" ? wholeZstdBlocks(pieces) : pieces) {
      undecoded.push(piece, false);
      if (undecoded.found) throw new EchoedSecret();
      for await (const output of decoder.decode(piece)) {
        scan.cancellation.throwIfCancelled();
        decoded += output.length;
        masker.push(output, false);
        if (masker.found) throw new EchoedSecret();
      }
      // The file name comes before the first byte of output, so it waits for that.
      held.push({ piece, decodedUpTo: Math.max(decoded, 1) });
      heldBytes += piece.length;
      for (let next = held[0]; next && next.decodedUpTo <= decoded - masker.heldBytes; next = held[0]) {
        held.shift();
        heldBytes -= next.piece.length;
        yield next.piece;
      }
      if (heldBytes > MOST_HELD) throw unreadable(`its ${coding} data goes on without output`);
    }
    for (const { piece } of held) yield piece;
  } finally {
    decoder.close();
  }
}

/** Throws at the end if `bytes` were cut short, which the reader could no longer tell. */
export async function* decompress(bytes: Buffer, coding: string): AsyncGenerator<Buffer> {
  const decoder = new Decoder(coding);
  try {
    yield* decoder.decode(bytes);
    await decoder.finish();
  } finally {
    decoder.close();
  }
}

/** Whether a whole compressed message holds a secret. */
export async function hidesSecret(bytes: Buffer, coding: string, scan: Scan): Promise<boolean> {
  if (findSecrets(scan.secrets, bytes).length > 0) return true;
  const masker = new Masker(scan.secrets);
  const decoder = new Decoder(coding);
  try {
    for await (const output of decoder.decode(bytes)) {
      scan.cancellation.throwIfCancelled();
      masker.push(output, false);
      if (masker.found) return true;
    }
    return false;
  } finally {
    decoder.close();
  }
}
