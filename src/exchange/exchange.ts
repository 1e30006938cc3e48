import { ConnectionLost } from "../egress/call.ts";
import { Cancellation } from "../http/cancellation.ts";
import { contentLength, type Response } from "../http/message.ts";
import { readWhole } from "../http/pieces.ts";
import { turnOfRequest } from "../http/turns.ts";
import { EchoedSecret } from "../masking/scan.ts";
import { Refused } from "../rules/refusal.ts";
import type { Grant } from "../rules/types.ts";
import { awaitApproval } from "./approval.ts";
import type { Gateway } from "./gateway.ts";
import { admit, settle } from "./guards.ts";
import { type Hop, redirectedHop } from "./hop.ts";
import { Journal } from "./journal.ts";
import { judge } from "./judge.ts";
import type { Passage } from "./passage.ts";
import { screen } from "./relay.ts";
import { AGENT_LEFT, type AgentRequest, type Reply } from "./request.ts";
import { openLiveSender, type Sender } from "./sender.ts";
import { checkStanding } from "./standing.ts";
import { Upload } from "./upload.ts";

const IDEMPOTENT = new Set(["GET", "HEAD", "OPTIONS", "PUT", "DELETE"]);
const MOST_RETRIES = 3;
const SMALL_BODY = 64 * 1024;
const FINISHED = new Error("the exchange has ended");

/**
 * Everything that happens to a request, on every protocol, in order. It never rejects.
 * Most steps give a promise only when they must wait, since each `await` costs the usual request about 1%.
 */
export async function exchange(gateway: Gateway, request: AgentRequest, reply: Reply): Promise<void> {
  const { setup } = gateway;
  const { cancellation } = reply;
  const journal = new Journal(gateway, setup, request);
  const alone = gateway.open.size === 0;
  const passage: Passage = { gateway, request, journal, cancellation, alone, setup, guards: undefined };
  let place: number | undefined;
  try {
    place = gateway.open.add(passage);
    const turn = turnOfRequest(request.caller.agent, gateway.open.size);
    if (turn) await turn;
    const standing = checkStanding(passage);
    if (standing) await standing;

    // Decide. Until this passes there is no lookup, no connection and no secret.
    const hop = firstHop(passage);
    let grant = judge(passage, hop);
    if (grant instanceof Promise) grant = await grant;

    // Admit: MCP session, limits, approval. Playback sends nothing that would need one.
    const admitting = admit(passage, grant, hop);
    if (admitting) await admitting;
    if (grant.guards?.approve && !gateway.playback) grant = await awaitApproval(passage, grant, hop);

    // Record. No record, no request.
    if (grant.capture) journal.startCapture(request, gateway.budget);
    const recording = journal.begin(alone);
    if (recording) await recording;

    // Bind to one generation of one record; strip, inject, send and follow.
    let sender = (gateway.playback ?? openLiveSender)(passage, grant);
    if (sender instanceof Promise) sender = await sender;
    const last = await follow(passage, sender, grant, hop);

    // Relay: filter, mask, capture, stream. Then record the outcome.
    passage.download = last.response.body;
    let answer = screen(passage, last.grant, last.response);
    if (answer instanceof Promise || !alone) answer = await answer;
    journal.status = answer.status;
    const relaying = reply.send(journal.capturer?.tapResponse(answer) ?? answer);
    if (relaying) await relaying;
    journal.end("complete");
  } catch (error) {
    fail(passage, cancellation.reason ?? error, reply);
  } finally {
    cancellation.cancel(FINISHED);
    journal.upload?.release();
    if (place !== undefined) gateway.open.remove(place, passage);
  }
}

/** Sends hops until one has the agent's response. A retry is recorded, and a redirect decided, like the first. */
async function follow(
  passage: Passage,
  sender: Sender,
  grant: Grant,
  hop: Hop,
): Promise<{ response: Response; grant: Grant }> {
  const { request, journal, cancellation } = passage;
  for (let lost = 0, challenged = false; ; ) {
    cancellation.throwIfCancelled();
    const attempt = within(cancellation);
    let response: Response;
    try {
      response = await sender.send(grant, hop, lost > 0, attempt);
    } catch (error) {
      if (!canResend(error, hop) || ++lost > MOST_RETRIES) throw error;
      attempt.cancel(FINISHED);
      await journal.hop("retry");
      continue;
    }
    if (grant.guards) await settle(passage, grant, hop, response);

    const retry: boolean = response.status === 401 && (await sender.challenged(response)) && !challenged;
    const next: Hop | undefined = retry ? hop : grant.rule.redirects && redirectedHop(hop, response, journal.secrets);
    if (!next) return { response, grant };
    // A body that was too large to keep cannot be sent again, so the agent gets this response.
    const upload = request.wire === "websocket" ? undefined : next.upload;
    if (upload && !(await cancellation.race(upload.keepWhole()))) return { response, grant };

    const nextGrant: Grant = retry ? grant : await judgeRedirect(passage, next, grant);
    // An approval is for a request that the agent made, so it must make this one itself.
    if (!retry && nextGrant.guards?.approve) return { response, grant };
    await journal.hop(retry ? "retry" : "redirect");
    await discard(response, attempt);
    if (!retry) await admit(passage, nextGrant, next);
    grant = nextGrant;
    hop = next;
    challenged = retry;
  }
}

function firstHop({ gateway, setup, request, journal }: Passage): Hop {
  const { caller, wire, method, target, headers, body, length } = request;
  const { limits } = setup.snapshot;
  const keep = (wire === "http/1.1" || wire === "h2") && (length ?? 0) <= limits.keptBody;
  journal.upload = body && new Upload(body, keep, caller.agent, limits, gateway.budget);
  return { method, target, headers, length, upload: journal.upload };
}

async function judgeRedirect(passage: Passage, hop: Hop, previous: Grant): Promise<Grant> {
  const { journal, request, gateway } = passage;
  const before = journal.decision;
  try {
    const grant = await judge(passage, hop, previous);
    if (grant.capture) journal.startCapture(request, gateway.budget);
    return grant;
  } catch (error) {
    if (journal.decision !== before) await journal.hop("redirect");
    throw error;
  }
}

/** Lets one hop be dropped while the exchange goes on. */
function within(parent: Cancellation): Cancellation {
  const child = new Cancellation();
  parent.onCancel((reason) => child.cancel(reason));
  return child;
}

/** RFC 9110, 9.2.2: a request that may have been acted on is repeated only if that does no harm. */
function canResend(error: unknown, hop: Hop): boolean {
  if (!(error instanceof ConnectionLost) || hop.upload?.canRestart === false) return false;
  return error.unprocessed || IDEMPOTENT.has(hop.method);
}

/** Reading a short body to its end saves the connection. */
async function discard({ headers, body }: Response, attempt: Cancellation): Promise<void> {
  if (body && (contentLength(headers) ?? SMALL_BODY) < SMALL_BODY) await readWhole(body, SMALL_BODY).catch(() => {});
  attempt.cancel(FINISHED);
}

function fail({ gateway, journal }: Passage, error: unknown, reply: Reply): void {
  if (error === AGENT_LEFT) {
    reply.cut();
    journal.end("abandoned");
    return;
  }
  // In doubt, refuse: a fault in a check is never taken for a pass.
  if (!(error instanceof Refused)) gateway.onFault(error);
  const refusal =
    error instanceof Refused ? error : new Refused("upstream_failed", "Postern could not relay this request.");
  if (error instanceof EchoedSecret) journal.echo = "cut";
  if (reply.started) {
    reply.cut();
    journal.end("cut", refusal);
  } else reply.refuse(journal.refuse(refusal));
}
