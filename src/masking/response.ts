import { bodyOf } from "../http/channel.ts";
import {
  type Body,
  contentLength,
  filterHeaders,
  type Headers,
  header,
  listHeader,
  type Response,
} from "../http/message.ts";
import { bodyFromPieces, piecesOf, readWhole } from "../http/pieces.ts";
import { canDecode, readableOffer } from "./codings.ts";
import { decompress, hidesSecret, vetCompressed } from "./compressed.ts";
import { framingOf, maskMessages } from "./framed.ts";
import { Masker, NOTHING } from "./masker.ts";
import { EchoedSecret, type Scan, unreadable } from "./scan.ts";

/** A compressed body up to this size is read before its head goes on, so that it can be masked and need not be cut. */
const SMALL_BODY = 256 * 1024;
const OF_THE_ENCODED_BYTES = /^(?:content-(?:encoding|length|md5|digest)|repr-digest|digest)$/;

/** Changes a request's headers so that they invite only an answer that can be scanned. */
export function offerOnlyReadable(headers: string[]): void {
  for (let i = headers.length - 2; i >= 0; i -= 2) {
    if ((headers[i] as string).length < "accept-encoding".length) continue;
    const name = (headers[i] as string).toLowerCase();
    if (name === "sec-websocket-extensions") headers.splice(i, 2);
    else if (name === "grpc-accept-encoding" || name === "connect-accept-encoding") headers[i + 1] = "identity";
    else if (name === "accept-encoding") {
      // The middle of a compressed body cannot be decoded.
      headers[i + 1] = header(headers, "range") ? "identity" : readableOffer(headers[i + 1] as string);
    }
  }
}

/** The response with every secret masked. Its body throws `EchoedSecret` before one that cannot be. */
export function maskResponse(response: Response, scan: Scan): Response | Promise<Response> {
  const masker = new Masker(scan.secrets);
  const statusText = masker.text(response.statusText);
  const headers = masker.headers(response.headers);
  if (masker.found) scan.onMasked();
  const { status, body } = response;
  const withBody = (masked: Body | undefined): Response => ({ status, statusText, headers, body: masked });
  if (!body) return withBody(undefined);
  if (status === 101) return maskFrames(body, scan).then(withBody);

  const codings = listHeader(headers, "content-encoding");
  const coding = codings.find(isCompression);
  if (coding) {
    if (codings.filter(isCompression).length > 1 || !canDecode(coding))
      throw unreadable("it uses an encoding that Postern cannot read");
    // A client that resumes a download that was cut off before a secret would otherwise be handed the rest.
    if (status === 206 && !/^bytes 0-/i.test(header(headers, "content-range") ?? "")) {
      throw unreadable("it is the middle of a compressed body. Fetch it without Range");
    }
    return maskCompressed(withBody(body), body, coding, scan);
  }
  const framing = framingOf(headers);
  if (!framing) return withBody(new MaskedBody(body, scan, masker));
  const messages = maskMessages(piecesOf(body), framing, scan);
  return withBody(new MaskedBody(bodyFromPieces(messages, body), scan));
}

function isCompression(coding: string): boolean {
  return coding !== "identity";
}

async function maskFrames(body: Body, scan: Scan): Promise<Body> {
  const { maskWebSocket } = await import("./websocket.ts");
  return bodyFromPieces(maskWebSocket(piecesOf(body), scan), body);
}

async function maskCompressed(head: Response, body: Body, coding: string, scan: Scan): Promise<Response> {
  if ((contentLength(head.headers) ?? Number.POSITIVE_INFINITY) > SMALL_BODY) {
    return { ...head, body: new MaskedBody(bodyFromPieces(vetCompressed(piecesOf(body), coding, scan), body), scan) };
  }
  const bytes = await readWhole(body, SMALL_BODY);
  if (!bytes) throw unreadable("it is longer than its Content-Length");
  if (!(await hidesSecret(bytes, coding, scan))) {
    return { ...head, body: new MaskedBody(bodyOf(bytes, body.trailers), scan) };
  }
  // A range counts encoded bytes, so decoded ones cannot stand in for it.
  if (head.status === 206) throw new EchoedSecret();
  scan.onMasked();
  const headers = filterHeaders(head.headers, (name) => !OF_THE_ENCODED_BYTES.test(name));
  const decoded = bodyFromPieces(decompress(bytes, coding), body);
  return { ...head, headers, body: new MaskedBody(decoded, scan, new Masker(scan.secrets)) };
}

/** Masks a body's trailers, and its data too if it is given a masker for them. */
class MaskedBody implements Body {
  readonly #source: Body;
  readonly #scan: Scan;
  readonly #masker: Masker | undefined;
  #next = NOTHING;

  constructor(source: Body, scan: Scan, masker?: Masker) {
    this.#source = source;
    this.#scan = scan;
    this.#masker = masker;
  }

  get finished(): boolean {
    return this.#source.finished && !this.#masker?.heldBytes && this.#next.length === 0;
  }

  get trailers(): Headers {
    if (this.#source.trailers.length === 0) return this.#source.trailers;
    const masker = new Masker(this.#scan.secrets);
    const trailers = masker.headers(this.#source.trailers);
    if (masker.found) this.#scan.onMasked();
    return trailers;
  }

  takeIfWhole(): Buffer | undefined {
    const whole = this.#source.takeIfWhole?.();
    const masked = whole && (this.#masker?.push(whole, true) ?? whole);
    if (this.#masker?.found) this.#scan.onMasked();
    return masked;
  }

  async read(): Promise<Buffer | undefined> {
    while (this.#next.length === 0) {
      const piece = await this.#source.read();
      if (!this.#masker) return piece;
      const [first, second] = this.#masker.pushApart(piece ?? NOTHING, !piece || this.#source.finished);
      this.#next = second;
      if (this.#masker.found) this.#scan.onMasked();
      if (first.length > 0) return first;
      if (!piece) return undefined;
    }
    const next = this.#next;
    this.#next = NOTHING;
    return next;
  }
}
