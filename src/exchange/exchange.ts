import { ConnectionLost } from "../egress/call.ts";
import { Cancellation } from "../http/cancellation.ts";
import { contentLength, type Response } from "../http/message.ts";
import { readWhole } from "../http/pieces.ts";
import { EchoedSecret } from "../masking/scan.ts";
import { decide } from "../rules/decide.ts";
import { Refused } from "../rules/refusal.ts";
import type { Grant, Snapshot } from "../rules/types.ts";
import type { Gateway } from "./gateway.ts";
import { destinationOf, factsOf, type Hop, redirectedHop } from "./hop.ts";
import { Journal } from "./journal.ts";
import type { OpenExchange } from "./open.ts";
import { screen } from "./relay.ts";
import { AGENT_LEFT, type AgentRequest, type Reply } from "./request.ts";
import { Upload } from "./upload.ts";

const IDEMPOTENT = new Set(["GET", "HEAD", "OPTIONS", "PUT", "DELETE"]);
const MOST_RETRIES = 3;
const SMALL_BODY = 64 * 1024;
const FINISHED = new Error("the exchange has ended");

/** Everything that happens to a request, on every protocol, in order. It never rejects. */
export async function exchange(gateway: Gateway, request: AgentRequest, reply: Reply): Promise<void> {
  // Read once: a reload from here on changes nothing for this request.
  const { setup } = gateway;
  const { snapshot } = setup;
  const { cancellation } = reply;
  const journal = new Journal(gateway, setup, request);
  let open: OpenExchange | undefined;
  try {
    // Decide. Until this passes there is no lookup, no connection and no secret.
    let hop = firstHop(gateway, request, snapshot);
    let grant = judge(snapshot, request, hop, journal);
    journal.upload = hop.upload;

    // Admit, and record.
    open = gateway.open.admit(request, journal, cancellation, snapshot);
    await journal.begin();

    // Bind to one generation of one record, for every hop.
    const sender = await gateway.openSender({ gateway, setup, request, journal, cancellation }, grant);

    // Send, and follow. Each further hop is decided and recorded like the first.
    let response: Response;
    for (let lost = 0, challenged = false; ; ) {
      cancellation.throwIfCancelled();
      const attempt = within(cancellation);
      try {
        response = await sender.send(grant, hop, lost > 0, attempt);
      } catch (error) {
        if (!canResend(error, hop) || ++lost > MOST_RETRIES) throw error;
        attempt.cancel(FINISHED);
        await journal.hop("retry");
        continue;
      }
      const retry: boolean = response.status === 401 && (await sender.challenged(response)) && !challenged;
      const next: Hop | undefined | false = retry
        ? hop
        : grant.rule.followsRedirects && redirectedHop(hop, response, journal.secrets);
      // A body that was too large to keep cannot be sent again, so the agent gets this response.
      if (!next || (next.upload && request.wire !== "websocket" && !(await next.upload.keepWhole()))) break;
      await discard(response, attempt);
      [hop, challenged] = [next, retry];
      try {
        if (!retry) grant = judge(snapshot, request, hop, journal, grant);
      } finally {
        await journal.hop(retry ? "retry" : "redirect");
      }
    }

    // Relay: filter, mask, stream.
    const screened = screen(response, grant.callerAuth, journal, snapshot.limits, cancellation);
    const answer = screened instanceof Promise ? await screened : screened;
    journal.status = answer.status;
    await reply.send(answer);
    journal.end("complete");
  } catch (error) {
    fail(gateway, cancellation.reason ?? error, journal, reply);
  } finally {
    cancellation.cancel(FINISHED);
    journal.upload?.release();
    if (open) gateway.open.remove(open);
  }
}

function firstHop({ budget }: Gateway, request: AgentRequest, { limits }: Snapshot): Hop {
  const { caller, wire, method, target, headers, body, length } = request;
  const keep = (wire === "http/1.1" || wire === "h2") && (length ?? 0) <= limits.keptBody;
  return { method, target, headers, length, upload: body && new Upload(body, keep, caller.agent, limits, budget) };
}

function judge(snapshot: Snapshot, { caller }: AgentRequest, hop: Hop, journal: Journal, previous?: Grant): Grant {
  const facts = factsOf(caller, hop);
  const verdict = decide(snapshot, facts, previous);
  journal.decided(facts, verdict);
  if ("refuse" in verdict) throw Refused.from(verdict.refuse);

  const destination = destinationOf(hop);
  const second = destination && decide(snapshot, { ...facts, target: destination });
  if (
    second &&
    !(
      "allow" in second &&
      second.allow.rule === verdict.allow.rule &&
      destination.origin.text === hop.target.origin.text
    )
  ) {
    throw new Refused("denied", "Destination names a place outside this request's rule. Trying again will not help.");
  }
  return verdict.allow;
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

function fail(gateway: Gateway, error: unknown, journal: Journal, reply: Reply): void {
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
