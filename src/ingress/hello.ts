export const TLS_HANDSHAKE = 22;
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;
const RECORD_HEADER = 5;
export const LARGEST_HELLO = 32 * 1024;
/** The bytes are read again as each packet comes, so thousands of tiny records would cost seconds. */
const MOST_RECORDS = 64;
const HOST_NAME = 0;

/** `names` is absent if the bytes are no ClientHello. */
export type Hello = "incomplete" | { readonly names: readonly string[] | undefined };

const MALFORMED: Hello = { names: undefined };

/** Reads every server name in the ClientHello at the start of a TLS stream (RFC 8446, 4.1.2; RFC 6066, 3). */
export function readHello(bytes: Buffer): Hello {
  const fragments: Buffer[] = [];
  let at = 0;
  while (at + RECORD_HEADER <= bytes.length && bytes[at] === TLS_HANDSHAKE && fragments.length < MOST_RECORDS) {
    const end = at + RECORD_HEADER + bytes.readUInt16BE(at + 3);
    if (end > bytes.length) break;
    fragments.push(bytes.subarray(at + RECORD_HEADER, end));
    at = end;
  }
  const message = Buffer.concat(fragments);
  if (message.length < 4 || message.length < 4 + message.readUIntBE(1, 3)) {
    const mayGoOn = bytes.length < LARGEST_HELLO && (at === bytes.length || bytes[at] === TLS_HANDSHAKE);
    return mayGoOn && fragments.length < MOST_RECORDS ? "incomplete" : MALFORMED;
  }
  try {
    const handshake = new Cursor(message);
    return handshake.number(1) === CLIENT_HELLO ? { names: serverNames(handshake.vector(3)) } : MALFORMED;
  } catch {
    return MALFORMED;
  }
}

function serverNames(hello: Cursor): string[] {
  hello.take(2 + 32); // version, random
  for (const lengthBytes of [1, 2, 1]) hello.vector(lengthBytes); // session id, cipher suites, compression
  const names: string[] = [];
  for (const extensions = hello.done ? hello : hello.vector(2); !extensions.done; ) {
    const type = extensions.number(2);
    const extension = extensions.vector(2);
    if (type !== SERVER_NAME) continue;
    for (const list = extension.vector(2); !list.done; ) {
      // A server would pass over a name of another kind, and choose the site itself.
      if (list.number(1) !== HOST_NAME) throw new RangeError("the name is no host name");
      names.push(list.take(list.number(2)).toString("latin1"));
    }
  }
  return names;
}

/** Reads TLS's length-prefixed fields, and throws past the end. */
class Cursor {
  #rest: Buffer;

  constructor(bytes: Buffer) {
    this.#rest = bytes;
  }

  get done(): boolean {
    return this.#rest.length === 0;
  }

  take(length: number): Buffer {
    if (length > this.#rest.length) throw new RangeError("the field runs past its container");
    const taken = this.#rest.subarray(0, length);
    this.#rest = this.#rest.subarray(length);
    return taken;
  }

  number(length: number): number {
    return this.take(length).readUIntBE(0, length);
  }

  vector(lengthBytes: number): Cursor {
    return new Cursor(this.take(this.number(lengthBytes)));
  }
}
