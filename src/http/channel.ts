import type { Readable } from "node:stream";
import { HIGH_WATER, noteGarbage } from "./buffers.ts";
import { takeJoined } from "./join.ts";
import { type Body, type Headers, NO_HEADERS } from "./message.ts";
import { endOfTurn, inTurn } from "./turns.ts";

/** A piece this large is as a rule one TLS record or frame of many that have come together. */
const LIKELY_FOLLOWED = 8 * 1024;
/** After so many bytes a stream waits for its turn among all the large ones. */
const STRETCH = 512 * 1024;
const LARGE_STREAMS = Symbol("large streams");

/** Turns pieces that a socket pushes into a `Body`. */
export class Channel implements Body {
  trailers: Headers = NO_HEADERS;
  /** The stream that feeds it, whose own buffer fills while it is paused. */
  feeder: Pick<Readable, "readableLength"> | undefined;
  readonly #resume: () => void;
  readonly #queue: Buffer[] = [];
  #size = 0;
  #readInTurn = 0;
  #paused: boolean;
  #ended = false;
  #discarding = false;
  #error: Error | undefined;
  #wake: (() => void) | undefined;

  /** `resume` is called when a paused sender may go on. */
  constructor(resume: () => void, paused = false) {
    this.#resume = resume;
    this.#paused = paused;
  }

  get finished(): boolean {
    return this.#ended && this.#size === 0;
  }

  get backlog(): number {
    return this.#size + (this.feeder?.readableLength ?? 0);
  }

  /** Returns false when the sender must pause. */
  push(piece: Buffer): boolean {
    noteGarbage(piece.length);
    if (this.#discarding || this.#error || piece.length === 0) return true;
    this.#queue.push(piece);
    this.#size += piece.length;
    this.#paused ||= this.#size >= HIGH_WATER;
    if (this.#paused || this.#size < LIKELY_FOLLOWED) this.#wake?.();
    else if (this.#wake && this.#size - piece.length < LIKELY_FOLLOWED) endOfTurn().then(this.#wake);
    return !this.#paused;
  }

  end(trailers: Headers = NO_HEADERS): void {
    if (this.#error) return;
    this.#ended = true;
    this.trailers = trailers;
    this.#wake?.();
  }

  /** The reader gets what came before, and then the error. After a clean end this does nothing. */
  fail(error: Error): void {
    if (this.#ended) return;
    this.#error ??= error;
    this.#wake?.();
  }

  /** Lets the rest run to waste, so that the connection can carry another message. */
  discard(): void {
    if (this.finished) return;
    this.#discarding = true;
    this.#queue.length = 0;
    this.#size = 0;
    this.#ended = false;
    this.fail(new Error("the body was discarded"));
    this.#unpause();
  }

  async read(): Promise<Buffer | undefined> {
    if (this.#readInTurn >= STRETCH) {
      this.#readInTurn = 0;
      await new Promise<void>((go) => inTurn(LARGE_STREAMS, go));
    }
    this.#unpause();
    while (this.#size === 0) {
      if (this.#error) throw this.#error;
      if (this.#ended) return undefined;
      await new Promise<void>((wake) => {
        this.#wake = wake;
      });
      this.#wake = undefined;
    }
    return this.#take();
  }

  takeIfWhole(): Buffer | undefined {
    return this.#ended && this.#queue.length === 1 ? this.#take() : undefined;
  }

  #take(): Buffer {
    const piece = takeJoined(this.#queue);
    this.#size -= piece.length;
    this.#readInTurn += piece.length;
    return piece;
  }

  #unpause(): void {
    if (!this.#paused || this.#ended || this.#size > 0) return;
    this.#paused = false;
    this.#resume();
  }
}

/** A channel of a stream's data, which flows from the first read. The caller says how it ends. */
export function channelFrom(stream: Readable, onFirstRead?: () => void): Channel {
  let started = false;
  const channel: Channel = new Channel(() => {
    if (!started) {
      started = true;
      onFirstRead?.();
      stream.on("data", (piece: Buffer) => channel.push(piece) || stream.pause());
    }
    stream.resume();
  }, true);
  channel.feeder = stream;
  return channel;
}

/** A stream whose `end` is a clean end, and whose `close` without one is `brokenOff()`. */
export function bodyFrom(stream: Readable, brokenOff: () => Error, onFirstRead?: () => void): Channel {
  const channel = channelFrom(stream, onFirstRead);
  stream.once("end", () => channel.end());
  stream.once("close", () => stream.readableEnded || channel.fail(brokenOff()));
  return channel;
}

export function bodyOf(bytes: Buffer, trailers: Headers = NO_HEADERS): Body {
  const channel = new Channel(() => {});
  channel.push(bytes);
  channel.end(trailers);
  return channel;
}
