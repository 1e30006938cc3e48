import type { Cancellation } from "./cancellation.ts";
import { type Body, type Headers, NO_HEADERS } from "./message.ts";

/** What `pump` needs of a socket, a stream or a response. */
export interface Sink {
  write(piece: Buffer): boolean;
  once(event: "drain", listener: () => void): unknown;
}

/** Writes a body at the sink's pace. The last piece, if known as that, is returned to go out with the end. */
export async function pump(body: Body, sink: Sink, cancellation: Cancellation): Promise<Buffer | undefined> {
  for (let piece = await body.read(); piece; piece = await body.read()) {
    cancellation.throwIfCancelled();
    if (body.finished) return piece;
    if (!sink.write(piece)) await cancellation.race(new Promise<void>((drained) => sink.once("drain", drained)));
  }
  cancellation.throwIfCancelled();
  return undefined;
}

export async function* piecesOf(body: Body): AsyncGenerator<Buffer> {
  for (let piece = await body.read(); piece; piece = await body.read()) yield piece;
}

/** Not an object literal: V8 keeps a literal's getters, and with them the whole request, until a full collection. */
export class DerivedBody implements Body {
  readonly read: Body["read"];
  readonly #isFinished: () => boolean;
  readonly #source: Body | undefined;

  /** The trailers are those of `source`. */
  constructor(read: Body["read"], isFinished: () => boolean, source?: Body) {
    this.read = read;
    this.#isFinished = isFinished;
    this.#source = source;
  }

  get finished(): boolean {
    return this.#isFinished();
  }

  get trailers(): Headers {
    return this.#source?.trailers ?? NO_HEADERS;
  }
}

/** The body that a generator yields, with the trailers of the one that it works from. */
export function bodyFromPieces(pieces: AsyncIterator<Buffer>, source: Body): Body {
  let finished = false;
  const read = async (): Promise<Buffer | undefined> => {
    for (;;) {
      const next = await pieces.next();
      finished = next.done === true;
      if (next.done) return undefined;
      if (next.value.length > 0) return next.value;
    }
  };
  return new DerivedBody(read, () => finished, source);
}

/** The whole body, or nothing if it is longer than `limit`. */
export async function readWhole(body: Body, limit: number): Promise<Buffer | undefined> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of piecesOf(body)) {
    size += piece.length;
    if (size > limit) return undefined;
    pieces.push(piece);
  }
  return Buffer.concat(pieces, size);
}
