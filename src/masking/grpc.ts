import { hidesSecret } from "./compressed.ts";
import { Masker, NOTHING } from "./masker.ts";
import { EchoedSecret, type Scan, unreadable } from "./scan.ts";

const PREFIX_BYTES = 5;
const COMPRESSED = 1;

interface Message {
  remaining: number;
  /** A compressed message is gathered here, prefix first, until it can be read. */
  readonly gathered: Buffer[] | undefined;
}

/** Masks gRPC's length-prefixed messages. The end of each releases it, so that both sides can stream. */
export async function* maskGrpc(pieces: AsyncIterable<Buffer>, coding: string, scan: Scan): AsyncGenerator<Buffer> {
  const masker = new Masker(scan.secrets);
  let prefix = NOTHING;
  let message: Message | undefined;
  for await (const piece of pieces) {
    const out: Buffer[] = [];
    for (let at = 0; at < piece.length; ) {
      if (!message) {
        const part = piece.subarray(at, at + PREFIX_BYTES - prefix.length);
        at += part.length;
        prefix = prefix.length > 0 ? Buffer.concat([prefix, part]) : part;
        if (prefix.length < PREFIX_BYTES) break;
        message = openMessage(prefix, scan);
        (message.gathered ?? out).push(prefix);
        prefix = NOTHING;
      }
      const part = piece.subarray(at, at + message.remaining);
      at += part.length;
      message.remaining -= part.length;
      if (message.gathered) message.gathered.push(part);
      else out.push(masker.push(part, message.remaining === 0));
      if (message.remaining > 0) break;
      if (message.gathered) {
        yield Buffer.concat(out.splice(0));
        const whole = Buffer.concat(message.gathered);
        if (await hidesSecret(whole.subarray(PREFIX_BYTES), coding, scan)) throw new EchoedSecret();
        out.push(whole);
      }
      message = undefined;
    }
    if (masker.found) scan.onMasked();
    yield Buffer.concat(out);
  }
  if (message || prefix.length > 0) throw unreadable("it ends within a gRPC message");
}

function openMessage(prefix: Buffer, scan: Scan): Message {
  const remaining = prefix.readUInt32BE(1);
  // gRPC-Web sends its trailers as a message with the top bit set.
  if (((prefix[0] as number) & 0x7e) !== 0) throw unreadable("it is not made of gRPC messages");
  if (((prefix[0] as number) & COMPRESSED) === 0) return { remaining, gathered: undefined };
  if (remaining > scan.messageLimit) throw unreadable("a compressed gRPC message is larger than limits.message");
  return { remaining, gathered: [] };
}
