import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { finished } from "node:stream/promises";

const BLOCK = randomBytes(1 << 20);

/** Incompressible bytes, as a stream. */
export function noise(bytes) {
  function* blocks() {
    for (let left = bytes; left > 0; left -= BLOCK.length) yield BLOCK.subarray(0, left);
  }
  return Readable.from(blocks(), { objectMode: false });
}

/** Reads a body and gives its length. For the first `stallMs`, it takes only one chunk in 10 ms. */
export async function drain(body, stallMs = 0) {
  const slowUntil = performance.now() + stallMs;
  let bytes = 0;
  body.on("data", (chunk) => {
    bytes += chunk.length;
    if (performance.now() >= slowUntil) return;
    body.pause();
    setTimeout(() => body.resume(), 10);
  });
  await finished(body);
  return bytes;
}
