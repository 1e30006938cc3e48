import { type Body, filterHeaders, type Headers, type Response } from "../http/message.ts";
import { loadToolList } from "../inspect/load.ts";
import { maskResponse } from "../masking/response.ts";
import type { Grant } from "../rules/types.ts";
import { outOfMemory } from "./budget.ts";
import type { Journal } from "./journal.ts";
import { withPagesOnSamePath } from "./page-links.ts";
import type { Passage } from "./passage.ts";
import { reachesAgent, stripResponse } from "./strip.ts";

/** The origin's response as the agent may see it: stripped, filtered, masked, and counted as it is read. */
export function screen(passage: Passage, grant: Grant, response: Response): Response | Promise<Response> {
  const { rule, callerAuth, guards } = grant;
  const { status, statusText, headers: kept, body } = stripResponse(response, callerAuth);
  const headers = rule.pagesOnSamePath ? withPagesOnSamePath(kept, grant) : kept;
  const stripped = { status, statusText, headers, body: body && new RelayedBody(body, callerAuth, passage.journal) };
  return guards?.mcp ? filterThenMask(passage, stripped, guards.mcp.allowsTool) : mask(passage, stripped);
}

/** Masking comes last: the filter writes JSON anew, and may spell a secret in another way than the origin did. */
async function filterThenMask(
  passage: Passage,
  response: Response,
  allowsTool: (name: string) => boolean,
): Promise<Response> {
  const { filterToolList, mayListTools } = await loadToolList();
  const { method = "GET", mcp } = passage.journal.decision ?? {};
  if (mcp && !mayListTools(method, mcp)) return mask(passage, response);
  return mask(passage, await filterToolList(response, allowsTool, passage.setup.snapshot.limits.inspectedBody));
}

function mask(
  { gateway, request, journal, setup, cancellation }: Passage,
  response: Response,
): Response | Promise<Response> {
  const { secrets } = journal;
  if (secrets.length === 0) return response;
  const onMasked = (): void => {
    journal.echo = "masked";
  };
  const { limits } = setup.snapshot;
  let held: number | undefined;
  const hold = (bytes: number): void => {
    const { agent } = request.caller;
    cancellation.throwIfCancelled();
    if (held === undefined) cancellation.onCancel(() => gateway.budget.giveBack(agent, held ?? 0));
    held ??= 0;
    if (bytes <= held) gateway.budget.giveBack(agent, held - bytes);
    else if (!gateway.budget.take(agent, bytes - held, limits)) throw outOfMemory();
    held = bytes;
  };
  return maskResponse(response, { secrets, messageLimit: limits.message, cancellation, hold, onMasked });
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

  takeIfWhole(): Buffer | undefined {
    return this.#count(this.#source.takeIfWhole?.());
  }

  async read(): Promise<Buffer | undefined> {
    return this.#count(await this.#source.read());
  }

  #count(piece: Buffer | undefined): Buffer | undefined {
    this.#journal.bytesDown += piece?.length ?? 0;
    return piece;
  }
}
