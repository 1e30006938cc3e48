import type { Headers } from "../http/message.ts";
import { findSecrets, type Needles } from "../secrets/needles.ts";

const STAR = 0x2a;
const FIRST_PRINTABLE = 0x20;
export const NOTHING: Buffer = Buffer.alloc(0);

/** Overwrites secrets in a stream with as many stars, so that lengths and framing hold. */
export class Masker {
  /** Whether a secret has been seen, even one whose bytes are still held. */
  found = false;
  readonly #secrets: readonly Needles[];
  readonly #reach: number;
  #held = NOTHING;
  /** How many of the held bytes are the end of a secret whose start has been released. */
  #owed = 0;

  constructor(secrets: readonly Needles[]) {
    this.#secrets = secrets;
    this.#reach = secrets.reduce((most, needles) => Math.max(most, needles.reach), 0);
  }

  get heldBytes(): number {
    return this.#held.length;
  }

  /** Takes a piece, which it may change, and gives what can be released. `last` ends a message and releases all. */
  push(piece: Buffer, last: boolean): Buffer {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, piece]) : piece;
    const cut = last ? bytes.length : this.#releasePoint(bytes);
    const spans = findSecrets(this.#secrets, bytes);
    if (this.#owed > 0) spans.push([0, this.#owed]);
    this.#owed = 0;
    for (const [start, end] of spans) {
      this.found = true;
      // What starts in the held bytes stays as it is and is found again, perhaps as part of a longer secret.
      if (start >= cut && start > 0) continue;
      bytes.fill(STAR, start, Math.min(end, cut));
      this.#owed = Math.max(this.#owed, end - cut);
    }
    this.#held = cut === bytes.length ? NOTHING : bytes.subarray(cut);
    return cut === bytes.length ? bytes : bytes.subarray(0, cut);
  }

  /** Masks a head or trailers, names too. Call it between messages. */
  headers(headers: Headers): Headers {
    if (headers.length === 0) return headers;
    const bytes = Buffer.from(headers.join("\n"), "latin1");
    if (findSecrets(this.#secrets, bytes).length === 0) return headers;
    return this.push(bytes, true).toString("latin1").split("\n");
  }

  // Holding back only what looks like the start of a secret would let an agent confirm guesses by the delay.
  #releasePoint(bytes: Buffer): number {
    const earliest = Math.max(0, bytes.length - this.#reach);
    let point = bytes.length;
    while (point > earliest && (bytes[point - 1] as number) >= FIRST_PRINTABLE) point--;
    return point;
  }
}
