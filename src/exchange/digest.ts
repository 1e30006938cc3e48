import { createHash, type Hash, hash } from "node:crypto";

const NOTHING = Buffer.alloc(0);
/** What is kept here counts against no budget. */
const LARGEST_KEPT = 8 * 1024;

/** The SHA-256 of what has been added so far. Most bodies are one small piece, for which a `Hash` costs more than hashing. */
export class Digest {
  #only: Buffer | undefined;
  #running: Hash | undefined;

  add(piece: Buffer): void {
    if (this.#only || piece.length > LARGEST_KEPT) this.#running ??= createHash("sha256").update(this.#only ?? NOTHING);
    this.#running?.update(piece);
    this.#only = this.#running ? undefined : piece;
  }

  hex(): string {
    return this.#running?.copy().digest("hex") ?? hash("sha256", this.#only ?? NOTHING, "hex");
  }
}
