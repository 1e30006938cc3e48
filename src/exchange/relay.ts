import type { Cancellation } from "../http/cancellation.ts";
import { type Body, filterHeaders, type Headers, type Response } from "../http/message.ts";
import { maskResponse } from "../masking/response.ts";
import type { Limits } from "../rules/types.ts";
import type { Journal } from "./journal.ts";
import { reachesAgent, stripResponse } from "./strip.ts";

/** The origin's response as the agent may see it: stripped, masked, and counted as it is read. */
export function screen(
  response: Response,
  callerAuth: boolean,
  journal: Journal,
  limits: Limits,
  cancellation: Cancellation,
): Response | Promise<Response> {
  const { status, statusText, headers, body } = stripResponse(response, callerAuth);
  const stripped = { status, statusText, headers, body: body && new RelayedBody(body, callerAuth, journal) };
  if (journal.secrets.length === 0) return stripped;
  const onMasked = (): void => {
    journal.echo = "masked";
  };
  return maskResponse(stripped, { secrets: journal.secrets, messageLimit: limits.message, cancellation, onMasked });
}

class RelayedBody implements Body {
  readonly #source: Body;
  readonly #callerAuth: boolean;
  readonly #journal: Journal;

  constructor(source: Body, callerAuth: boolean, journal: Journal) {
    this.#source = source;
    this.#callerAuth = callerAuth;
    this.#journal = journal;
  }

  get finished(): boolean {
    return this.#source.finished;
  }

  get trailers(): Headers {
    const { trailers } = this.#source;
    return trailers.length === 0
      ? trailers
      : filterHeaders(trailers, (name, value) => reachesAgent(name, value, this.#callerAuth));
  }

  async read(): Promise<Buffer | undefined> {
    const piece = await this.#source.read();
    this.#journal.bytesDown += piece?.length ?? 0;
    return piece;
  }
}
