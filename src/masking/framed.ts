import { type Headers, header } from "../http/message.ts";
import { hidesSecret } from "./compressed.ts";
import { Masker, NOTHING } from "./masker.ts";
import { EchoedSecret, type Scan, unreadable } from "./scan.ts";

const PREFIX_BYTES = 5;
const COMPRESSED = 1;
/** Beside `COMPRESSED`, Connect marks its last message with 0x02 and gRPC-Web with 0x80. */
const UNKNOWN_FLAGS = 0x7c;
const ENVELOPED = /^application\/(?:grpc(?:-web)?(?:$|[+;])|connect\+)/i;
const AWS_EVENTS = /^application\/vnd\.amazon\.eventstream/i;

interface Prefix {
  /** Of the rest of the message. Negative if the bytes are no prefix. */
  readonly length: number;
  readonly compressed: boolean;
}

export interface Framing {
  readonly coding: string;
  read(prefix: Buffer): Prefix;
}

interface Message {
  remaining: number;
  /** A compressed message is gathered here, prefix first, until it can be read. */
  readonly gathered: Buffer[] | undefined;
}

/** How a response's body is cut into messages that start with their length, if it is. */
export function framingOf(headers: Headers): Framing | undefined {
  const type = header(headers, "content-type") ?? "";
  if (AWS_EVENTS.test(type)) return { coding: "identity", read: awsPrelude };
  if (!ENVELOPED.test(type)) return undefined;
  const coding = header(headers, "grpc-encoding") ?? header(headers, "connect-content-encoding") ?? "identity";
  return { coding, read: envelope };
}

function envelope(prefix: Buffer): Prefix {
  const flags = prefix[0] as number;
  return { length: flags & UNKNOWN_FLAGS ? -1 : prefix.readUInt32BE(1), compressed: (flags & COMPRESSED) !== 0 };
}

function awsPrelude(prefix: Buffer): Prefix {
  return { length: prefix.readUInt32BE(0) - PREFIX_BYTES, compressed: false };
}

/** Masks length-prefixed messages. The end of each releases it, so that both sides can stream. */
export async function* maskMessages(
  pieces: AsyncIterable<Buffer>,
  framing: Framing,
  scan: Scan,
): AsyncGenerator<Buffer> {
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
        message = openMessage(framing.read(prefix), scan);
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
        if (await hidesSecret(whole.subarray(PREFIX_BYTES), framing.coding, scan)) throw new EchoedSecret();
        out.push(whole);
        scan.hold(0);
      }
      message = undefined;
    }
    if (masker.found) scan.onMasked();
    yield Buffer.concat(out);
  }
  if (message || prefix.length > 0) throw unreadable("it ends within a message");
}

function openMessage({ length, compressed }: Prefix, scan: Scan): Message {
  if (length < 0) throw unreadable("it is not made of the messages that its Content-Type names");
  if (!compressed) return { remaining: length, gathered: undefined };
  if (length > scan.messageLimit) throw unreadable("a compressed message is larger than limits.message");
  scan.hold(length);
  return { remaining: length, gathered: [] };
}
