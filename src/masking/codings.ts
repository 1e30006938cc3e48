import type { Transform } from "node:stream";
import zlib from "node:zlib";
import { noteGarbage } from "../http/buffers.ts";
import { unreadable } from "./scan.ts";

type Decompressor = Transform & zlib.Zlib;

const SMALLEST_CHUNK = 16 * 1024;
const LARGEST_CHUNK = 128 * 1024;
/** RFC 9659 caps the window of `zstd` in HTTP at 8 MiB. */
const ZSTD_WINDOW_LOG = 23;

const CODINGS = new Map<string, (options: { chunkSize: number }, firstByte: number) => Decompressor>([
  ["gzip", (options) => zlib.createGunzip(options)],
  ["x-gzip", (options) => zlib.createGunzip(options)],
  // Some servers leave out the zlib wrapper, whose first byte names method 8 (RFC 9110, 8.4.1.2).
  [
    "deflate",
    (options, first) => ((first & 0x0f) === 8 ? zlib.createInflate(options) : zlib.createInflateRaw(options)),
  ],
  ["br", (options) => zlib.createBrotliDecompress(options)],
]);
if ("createZstdDecompress" in zlib) {
  const params = { [zlib.constants.ZSTD_d_windowLogMax]: ZSTD_WINDOW_LOG };
  CODINGS.set("zstd", (options) => zlib.createZstdDecompress({ ...options, params }));
}

export function canDecode(coding: string): boolean {
  return CODINGS.has(coding);
}

/** An `Accept-Encoding` value without the codings that cannot be read here. */
export function readableOffer(offer: string): string {
  const members = offer.split(",");
  const readable = members.filter((member) => {
    const coding = (member.split(";")[0] as string).trim().toLowerCase();
    return coding === "identity" || canDecode(coding);
  });
  return readable.join(",").trim() || "identity";
}

/** Decompresses piece by piece, never further ahead than its reader, so a bomb costs no memory. */
export class Decoder {
  readonly #coding: string;
  #stream: Decompressor | undefined;
  #pastFirstMember = false;
  #wake: () => void = () => {};

  constructor(coding: string) {
    this.#coding = coding;
  }

  /** Yields all that `piece` adds to the output. */
  async *decode(piece: Buffer): AsyncGenerator<Buffer> {
    for (let rest = piece; rest.length > 0; ) {
      const fresh = !this.#stream;
      // Archives are padded with zeros. Anything else after the end is another member, which a client would read.
      if (fresh && this.#pastFirstMember) {
        const start = rest.findIndex((byte) => byte !== 0);
        if (start < 0) return;
        rest = rest.subarray(start);
      }
      const stream = this.#stream ?? this.#open(rest);
      const before = stream.bytesWritten;
      yield* this.#outputOf(stream, rest);
      const used = stream.bytesWritten - before;
      rest = rest.subarray(used);
      if (rest.length === 0) return;
      if (fresh && used === 0) throw this.#damaged();
      this.#pastFirstMember = true;
      this.close();
    }
  }

  /** Throws if the input stopped within a member. */
  async finish(): Promise<void> {
    await this.#stream
      ?.end()
      .toArray()
      .catch(() => Promise.reject(this.#damaged()));
  }

  close(): void {
    this.#stream?.destroy();
    this.#stream = undefined;
  }

  #damaged(): Error {
    return unreadable(`its ${this.#coding} data is damaged`);
  }

  #open(start: Buffer): Decompressor {
    const create = CODINGS.get(this.#coding);
    if (!create) throw unreadable("it uses an encoding that Postern cannot read");
    const wake = (): void => this.#wake();
    // Large chunks suit a long body. For each of many small answers, they would bring on full collections.
    const chunkSize = Math.min(LARGEST_CHUNK, Math.max(SMALLEST_CHUNK, 8 * start.length));
    noteGarbage(chunkSize);
    this.#stream = create({ chunkSize }, start[0] as number)
      .on("readable", wake)
      .on("error", wake);
    return this.#stream;
  }

  async *#outputOf(stream: Decompressor, input: Buffer): AsyncGenerator<Buffer> {
    let written = false;
    stream.write(input, () => {
      written = true;
      this.#wake();
    });
    for (;;) {
      if (stream.errored) throw this.#damaged();
      const output: Buffer | null = stream.read();
      if (output) {
        noteGarbage(output.length);
        yield output;
      } else if (written) return;
      else {
        await new Promise<void>((wake) => {
          this.#wake = wake;
        });
      }
    }
  }
}
