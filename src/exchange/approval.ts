import { type HeldRequest, holdForApproval, previewOf } from "../agents/approvals.ts";
import { hasExpired } from "../agents/logins.ts";
import { pairs } from "../http/message.ts";
import { Refused } from "../rules/refusal.ts";
import { urlOf } from "../rules/target.ts";
import type { Grant } from "../rules/types.ts";
import { outOfMemory } from "./budget.ts";
import { admit } from "./guards.ts";
import type { Hop } from "./hop.ts";
import { judge } from "./judge.ts";
import { ownCalls } from "./own-call.ts";
import type { Passage } from "./passage.ts";
import { checkStanding } from "./standing.ts";
import { stripRequest } from "./strip.ts";

/** Holds a request until an operator approves it, and then decides it again under the rules of that moment. */
export async function awaitApproval(passage: Passage, grant: Grant, hop: Hop): Promise<Grant> {
  const { gateway, setup, request, journal, cancellation } = passage;
  const { agent, session } = request.caller;
  const body = await wholeBody(passage, hop);
  const asked = {
    id: journal.id,
    agent,
    session,
    rule: grant.rule.id,
    credential: grant.credential,
    method: describeMethod(passage),
    // Only known secrets are hidden: an operator must see what a parameter named `token` would carry out.
    url: journal.redact(urlOf(grant.target)),
    headers: headerLines(hop).map((line) => journal.redact(line)),
    body: body && previewOf(body, (text) => journal.redact(text)),
    deadline: Date.now() + setup.snapshot.approvals.timeout,
  };
  journal.held = true;
  const { approved, by } = await holdForApproval(
    gateway.state,
    asked,
    cancellation,
    (held) => void announce(passage, held),
  );
  journal.held = false;
  journal.approval = {
    id: journal.id,
    by,
    verdict: approved ? "approved" : by === undefined ? "unanswered" : "denied",
  };
  if (!approved) {
    const what = by === undefined ? "No operator approved this request in time" : "An operator denied this request";
    throw new Refused("approval_denied", `${what}. Do not send it again unless you are told to.`, what.toLowerCase());
  }

  passage.setup = gateway.setup;
  journal.decideAfresh(passage.setup);
  if (hasExpired(request.caller))
    throw new Refused("proxy_auth_required", "The token expired while the request waited.");
  await checkStanding(passage);
  const now = await judge(passage, hop);
  if (now.credential !== grant.credential || now.callerAuth !== grant.callerAuth) {
    const detail = "The rules changed while the request waited: it would go with another credential.";
    throw new Refused("approval_denied", detail);
  }
  await admit(passage, now, hop, grant);
  return now;
}

/** The operator must see that a POST is really a DELETE, or that a GET opens a socket. */
function describeMethod({ request, journal }: Passage): string {
  const also = [...(journal.decision?.overrides ?? []), ...(request.wire === "websocket" ? ["WebSocket"] : [])];
  return also.length > 0 ? `${request.method} (as ${also.join(", ")})` : request.method;
}

/** A header can choose the action, as `X-Amz-Target` does, or carry data out. The caller's credentials are left out. */
function headerLines({ headers }: Hop): string[] {
  const sent = stripRequest(headers, undefined, false, []);
  return pairs(sent).map(([name, value]) => `${name}: ${value}`);
}

/** What is approved is what is sent, so all of it must be here first. */
async function wholeBody(
  { request, setup, cancellation }: Passage,
  { upload, length = 0 }: Hop,
): Promise<Buffer | undefined> {
  const limit = setup.snapshot.limits.inspectedBody;
  if (!upload || request.wire === "websocket") return undefined;
  const body = length > limit ? undefined : await cancellation.race(upload.whole(limit));
  if (body) return body;
  if (Math.max(length, upload.size) <= limit) throw outOfMemory();
  const detail =
    "This request needs an approval, and its body is larger than limits.inspectedBody, so it cannot be held.";
  throw new Refused("body_uninspectable", detail);
}

/** The webhook only tells: if it fails, the request is still held, and the audit log has the failure. */
async function announce({ gateway, setup, request, journal }: Passage, held: HeldRequest): Promise<void> {
  const url = setup.webhook?.reveal().trim();
  if (!url) return;
  try {
    const { id, agent, session, credential, rule, deadline } = held;
    // Nothing that the agent wrote: the webhook would be a way out for it, with no approval.
    const text = `Postern is holding request ${id} of agent ${agent}. Run: postern approvals list`;
    const event = { text, id, agent, session, credential, rule, deadline: new Date(deadline) };
    const call = ownCalls(gateway, setup, { parent: journal.id, caller: request.caller });
    const headers = ["content-type", "application/json"];
    await call({
      method: "POST",
      url,
      headers,
      body: Buffer.from(JSON.stringify(event)),
      addresses: setup.snapshot.approvals.webhook?.addresses.ranges ?? [],
    });
  } catch (error) {
    if (!(error instanceof Refused)) gateway.onFault(error);
  }
}
