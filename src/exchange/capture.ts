import type { Capture, CapturedBody } from "../audit/capture.ts";
import { type Body, filterHeaders, type Headers, NO_HEADERS, type Response } from "../http/message.ts";
import { DerivedBody } from "../http/pieces.ts";
import { Masker } from "../masking/masker.ts";
import type { Limits } from "../rules/types.ts";
import type { Needles } from "../secrets/needles.ts";
import type { Redactor } from "../secrets/redact.ts";
import type { Budget } from "./budget.ts";
import type { AgentRequest } from "./request.ts";
import { isCredentialHeader, stripRequest } from "./strip.ts";
import type { Upload } from "./upload.ts";

const HOLDS_A_URL = /^(?:location|content-location|referer|link|destination)$/i;

/** Copies an exchange's messages for `capture: true`, as far as the limits on memory allow. */
export class Capturer {
  readonly #request: AgentRequest;
  readonly #limits: Limits;
  readonly #budget: Budget;
  #held = 0;
  readonly #up: Tap | undefined;
  #down: Tap | undefined;
  #response: Response | undefined;

  constructor(request: AgentRequest, upload: Upload | undefined, limits: Limits, budget: Budget) {
    this.#request = request;
    this.#limits = limits;
    this.#budget = budget;
    // An agent's WebSocket frames are scrambled, so a secret in them could not be masked.
    const tap = upload && request.wire !== "websocket" ? this.#tap() : undefined;
    if (tap) upload?.copyTo((piece) => tap.add(piece));
    this.#up = tap;
  }

  tapResponse(response: Response): Response {
    const { body } = response;
    this.#response = response;
    if (!body) return response;
    const tap = this.#tap();
    this.#down = tap;
    const read = async (): Promise<Buffer | undefined> => {
      const piece = await body.read();
      if (piece) tap.add(piece);
      return piece;
    };
    const tapped = new DerivedBody(read, () => body.finished, body);
    return { ...response, body: tapped };
  }

  /** What was copied, with `known` secrets masked. It frees the copies. */
  finish(id: string, stripped: readonly string[], redactor: Redactor, known: readonly Needles[]): Capture {
    this.#budget.giveBack(this.#request.caller.agent, this.#held);
    const clean = (headers: Headers): string[] =>
      new Masker(known).headers(headers).map((text, i) => {
        const name = i % 2 === 1 ? (headers[i - 1] as string) : "";
        // With `callerAuth: keep` these reach the agent, and are still no business of the log's.
        if (/^set-cookie/i.test(name) || isCredentialHeader(name)) return "*".repeat(text.length);
        return HOLDS_A_URL.test(name) ? redactor.url(text, known) : redactor.text(text, known);
      });
    const { headers, body } = this.#request;
    const response = this.#response;
    return {
      id,
      request: {
        headers: clean(filterHeaders(stripRequest(headers, undefined, false, []), (name) => !stripped.includes(name))),
        body: this.#up?.result(body, known),
      },
      response: response && {
        status: response.status,
        statusText: response.statusText,
        headers: clean(response.headers),
        body: this.#down?.result(response.body, known),
        trailers: clean(response.body?.trailers ?? NO_HEADERS),
      },
    };
  }

  #tap(): Tap {
    return new Tap(this.#limits.capturedBody, (bytes) => {
      const granted = this.#budget.take(this.#request.caller.agent, bytes, this.#limits);
      if (granted) this.#held += bytes;
      return granted;
    });
  }
}

/** Keeps the start of one body. */
class Tap {
  readonly #pieces: Buffer[] = [];
  readonly #limit: number;
  readonly #reserve: (bytes: number) => boolean;
  #size = 0;
  #kept = 0;

  constructor(limit: number, reserve: (bytes: number) => boolean) {
    this.#limit = limit;
    this.#reserve = reserve;
  }

  add(piece: Buffer): void {
    const part = piece.subarray(0, this.#kept === this.#size ? this.#limit - this.#kept : 0);
    this.#size += piece.length;
    if (part.length === 0 || !this.#reserve(part.length)) return;
    this.#pieces.push(part);
    this.#kept += part.length;
  }

  result(body: Body | undefined, known: readonly Needles[]): CapturedBody {
    const whole = this.#kept === this.#size && body?.finished === true;
    // Where the copy stops early, the masker keeps back an end that could be the start of a secret.
    const bytes = new Masker(known).push(Buffer.concat(this.#pieces), whole);
    return { base64: bytes.toString("base64"), whole, size: this.#size };
  }
}
