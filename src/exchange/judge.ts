import { ensureCurrent } from "../agents/available.ts";
import { labelsOf } from "../agents/labels.ts";
import { loadGraphql, loadMcp } from "../inspect/load.ts";
import { decide } from "../rules/decide.ts";
import { Refused } from "../rules/refusal.ts";
import type { Facts, Grant, Verdict } from "../rules/types.ts";
import { outOfMemory } from "./budget.ts";
import { destinationOf, factsOf, type Hop } from "./hop.ts";
import type { Passage } from "./passage.ts";
import { stripRequest } from "./strip.ts";

type Final = Exclude<Verdict, { need: unknown }>;

/** Asks the rules about one hop, fetching the facts that they need. It throws their refusal. */
export function judge(passage: Passage, hop: Hop, previous?: Grant): Grant | Promise<Grant> {
  const facts = factsOf(passage.request, hop);
  const verdict = decide(passage.setup.snapshot, facts, previous);
  return "need" in verdict
    ? judgeWithMore(passage, hop, facts, verdict, previous)
    : conclude(passage, hop, facts, verdict);
}

async function judgeWithMore(
  passage: Passage,
  hop: Hop,
  known: Facts,
  first: Verdict,
  previous: Grant | undefined,
): Promise<Grant> {
  const { gateway, request, setup } = passage;
  let [facts, verdict] = [known, first];
  while ("need" in verdict) {
    if (verdict.need !== "labels") facts = { ...facts, [verdict.need]: await inspect(passage, hop, verdict.need) };
    // Read again after a body: while it held that back, the session may have read something private.
    if (verdict.need === "labels" || facts.labels) {
      await ensureCurrent(gateway.state);
      facts = { ...facts, labels: labelsOf(gateway.state, request.caller) };
    }
    verdict = decide(setup.snapshot, facts, previous);
  }
  return conclude(passage, hop, facts, verdict);
}

/** The bytes read here stay in the upload, and are the bytes that are sent. */
async function inspect(passage: Passage, hop: Hop, kind: "mcp" | "graphql"): Promise<Facts["mcp" | "graphql"]> {
  const { method, target, headers, upload, length = 0 } = hop;
  const limit = passage.setup.snapshot.limits.inspectedBody;
  const tooLarge = { uninspectable: "its body is larger than limits.inspectedBody" };
  if (length > limit) return tooLarge;
  const body = upload ? await passage.cancellation.race(upload.whole(limit)).catch(() => null) : Buffer.alloc(0);
  if (body === null) return { uninspectable: "its body was cut short" };
  if (!body && (upload?.size ?? 0) > limit) return tooLarge;
  if (!body) throw outOfMemory();
  // As the origin will get them: `Connection` can make a header that was read here vanish on the way.
  const inspected = { method, path: target.path, headers: stripRequest(headers, undefined, true, []), body, limit };
  if (kind === "graphql") return (await loadGraphql()).graphqlFact(inspected);
  const { mcpFact, mcpRefusal } = await loadMcp();
  passage.journal.refusalMembers = (message) => mcpRefusal(body, message);
  return mcpFact(inspected);
}

function conclude({ setup, journal }: Passage, hop: Hop, facts: Facts, verdict: Final): Grant {
  journal.decided(facts, verdict);
  if ("refuse" in verdict) throw Refused.from(verdict.refuse);
  const destination = destinationOf(hop);
  if (!destination) return verdict.allow;
  const second = decide(setup.snapshot, { ...facts, target: destination });
  const sameOrigin = destination.origin.text === hop.target.origin.text;
  if (sameOrigin && "allow" in second && second.allow.rule === verdict.allow.rule) return verdict.allow;
  throw new Refused("denied", "Destination names a place outside this request's rule. Trying again will not help.");
}
