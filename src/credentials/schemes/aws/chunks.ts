import { hash } from "node:crypto";
import type { Body } from "../../../http/message.ts";
import { bodyFromPieces } from "../../../http/pieces.ts";
import { Refused } from "../../../rules/refusal.ts";
import { ALGORITHM, EMPTY_HASH, hashOfBytes, type Signer } from "./signer.ts";

/** A chunk's signature goes ahead of it, so each is held whole. SDKs send 64 to 128 KiB. */
const LARGEST_CHUNK = 1024 * 1024;
const LONGEST_HEAD = 128;
const LONGEST_TRAILER = 16 * 1024;
const HEAD = /^([0-9a-f]{1,16});chunk-signature=[0-9a-f]{64}\r\n$/i;
const TRAILER_SIGNATURE = /(?<=(?:^|\n)x-amz-trailer-signature:)[0-9a-f]{64}(?=[\r\n]*$)/i;

/**
 * An `aws-chunked` body with each signature replaced, chained from the request's own. Nothing else changes, so the
 * length that the agent announced holds.
 */
export function resignChunks(source: Body, signer: Signer, seed: string, withTrailer: boolean): Body {
  return bodyFromPieces(resigned(readerOf(source), signer, seed, withTrailer), source);
}

async function* resigned(reader: Reader, signer: Signer, seed: string, withTrailer: boolean): AsyncGenerator<Buffer> {
  let signature = seed;
  for (let size = -1; size !== 0; ) {
    const [, digits] = HEAD.exec(await reader.line()) ?? [];
    if (!digits) throw malformed("has a chunk without a size and a signature");
    size = Number.parseInt(digits, 16);
    if (size > LARGEST_CHUNK) throw malformed("has a signed chunk over 1 MiB");
    const data = await reader.take(size);
    if (data.length < size || (size > 0 && (await reader.line()) !== "\r\n")) throw malformed("has a chunk cut short");
    const dataHash = hash("sha256", data, "hex");
    signature = signer.sign(`${ALGORITHM}-PAYLOAD`, `${signature}\n${EMPTY_HASH}\n${dataHash}`);
    yield Buffer.from(`${digits};chunk-signature=${signature}\r\n`);
    if (size > 0) yield* [data, Buffer.from("\r\n")];
  }
  const end = (await reader.take(LONGEST_TRAILER + 1)).toString("latin1");
  if (end.length > LONGEST_TRAILER) throw malformed("goes on after its last chunk");
  yield Buffer.from(withTrailer ? resignTrailer(end, signer, signature) : end, "latin1");
}

function resignTrailer(trailer: string, signer: Signer, previous: string): string {
  const found = TRAILER_SIGNATURE.exec(trailer);
  if (!found) throw malformed("does not end with x-amz-trailer-signature");
  const fields = trailer.slice(0, found.index).split(/\r?\n/).slice(0, -1).filter(Boolean);
  const signed = hashOfBytes(fields.map((field) => `${field}\n`).join(""));
  return trailer.replace(TRAILER_SIGNATURE, signer.sign(`${ALGORITHM}-TRAILER`, `${previous}\n${signed}`));
}

interface Reader {
  /** So many bytes, or fewer at the end. */
  take(size: number): Promise<Buffer>;
  /** With its line break, unless the body ended or the line is too long. */
  line(): Promise<string>;
}

function readerOf(source: Body): Reader {
  let unread: Buffer = Buffer.alloc(0);
  const more = async (): Promise<boolean> => {
    const piece = await source.read();
    if (piece) unread = piece;
    return piece !== undefined;
  };
  const shift = (size: number): Buffer => {
    const first = unread.subarray(0, size);
    unread = unread.subarray(first.length);
    return first;
  };
  return {
    async take(size): Promise<Buffer> {
      const bytes = Buffer.allocUnsafe(size);
      let filled = 0;
      while (filled < size && (unread.length > 0 || (await more()))) filled += shift(size - filled).copy(bytes, filled);
      return bytes.subarray(0, filled);
    },
    async line(): Promise<string> {
      let line = "";
      while (!line.endsWith("\n") && line.length < LONGEST_HEAD && (unread.length > 0 || (await more()))) {
        line += shift(unread.subarray(0, LONGEST_HEAD).indexOf("\n") + 1 || LONGEST_HEAD).toString("latin1");
      }
      return line;
    },
  };
}

function malformed(fault: string): Refused {
  return new Refused("bad_request", `The aws-chunked body ${fault}.`);
}
