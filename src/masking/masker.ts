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
  readonly #reach: number = 0;
  readonly #shortest: number = Number.POSITIVE_INFINITY;
  #held = NOTHING;
  /** How many of the held bytes are the end of a secret whose start has been released. */
  #owed = 0;

  constructor(secrets: readonly Needles[]) {
    this.#secrets = secrets;
    for (const { reach, shortest } of secrets) {
      this.#reach = Math.max(this.#reach, reach);
      this.#shortest = Math.min(this.#shortest, shortest);
    }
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

  /** As `push`, but a long piece is not copied to join what is held. The seam and the rest come apart. */
  pushApart(piece: Buffer, last: boolean): [first: Buffer, second: Buffer] {
    if (this.#held.length === 0 || piece.length < 4 * this.#reach) return [this.push(piece, last), NOTHING];
    const seam = this.push(piece.subarray(0, this.#reach), false);
    // What is held now is a copy of the bytes just before the rest.
    const rest = piece.subarray(this.#reach - this.#held.length);
    this.#held = NOTHING;
    return [seam, this.push(rest, last)];
  }

  /** Masks a head or trailers, names too. Call it between messages. */
  headers(headers: Headers): Headers {
    let masked: string[] | undefined;
    for (let i = 0; i < headers.length; i++) {
      const text = this.text(headers[i] as string);
      if (text === headers[i]) continue;
      masked ??= [...headers];
      masked[i] = text;
    }
    return masked ?? headers;
  }

  /** The same for one string of bytes. */
  text(text: string): string {
    if (text.length < this.#shortest) return text;
    const bytes = Buffer.from(text, "latin1");
    return findSecrets(this.#secrets, bytes).length === 0 ? text : this.push(bytes, true).toString("latin1");
  }

  // Holding back only what looks like the start of a secret would let an agent confirm guesses by the delay.
  #releasePoint(bytes: Buffer): number {
    const earliest = Math.max(0, bytes.length - this.#reach);
    let point = bytes.length;
    while (point > earliest && (bytes[point - 1] as number) >= FIRST_PRINTABLE) point--;
    return point;
  }
}
