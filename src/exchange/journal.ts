import { randomBytes } from "node:crypto";
import type { Caller } from "../agents/logins.ts";
import { RateLimited } from "../agents/rate-limits.ts";
import type { Call, Decision, Intent, Outcome } from "../audit/entries.ts";
import { type Headers, header } from "../http/message.ts";
import { REFUSALS, type Refusal } from "../rules/refusal.ts";
import { type Target, urlOf } from "../rules/target.ts";
import type { Facts, Verdict } from "../rules/types.ts";
import type { Needles } from "../secrets/needles.ts";
import type { Budget } from "./budget.ts";
import { Capturer } from "./capture.ts";
import { decisionOf, type Redaction } from "./decision.ts";
import type { Gateway, Setup } from "./gateway.ts";
import { type Problem, problemOf } from "./problem.ts";
import type { AgentRequest } from "./request.ts";
import type { Upload } from "./upload.ts";

/** What is known of a request, however malformed. */
export interface Sighting {
  readonly caller: Caller | undefined;
  readonly client: string | undefined;
  readonly method: string | undefined;
  /** As written, where it could not be read as a target. */
  readonly url?: string | undefined;
  readonly target?: Target;
  readonly headers: Headers;
  /** For a call of Postern's own, what caused it. */
  readonly parent?: string | undefined;
}

type Recorder = Pick<Gateway, "log" | "redactor" | "observe">;

const WITHHELD = "The origin has answered, but Postern could not go on. Sending this again would repeat its effect.";
const PROCESS_ID = randomBytes(6).toString("hex");
let exchangesSeen = 0;

/** Gathers the facts of one exchange and hands them to the audit log. No text gets there but through the redactor. */
export class Journal implements Redaction {
  readonly id = `${PROCESS_ID}-${(++exchangesSeen).toString(36)}`;
  /** What this exchange has sent or could be sent back. It only grows, since a later hop may echo an earlier one's. */
  readonly secrets: Needles[] = [];
  readonly stripped: string[] = [];
  /** The latest. */
  decision: Decision | undefined;
  upload: Upload | undefined;
  capturer: Capturer | undefined;
  /** It is waiting for an operator. */
  held = false;
  approval: Intent["approval"];
  labelsAdded: Outcome["labelsAdded"];
  /** Further members for a refusal's body, in the terms of the protocol that the request speaks. */
  refusalMembers: ((message: string) => object) | undefined;
  status: number | undefined;
  echo: Outcome["echo"];
  bytesDown = 0;
  readonly #gateway: Recorder;
  readonly #request: Sighting;
  readonly #start = performance.now();
  readonly #calls: Call[] = [];
  #setup: Setup;
  #time = Date.now();
  #begun = false;

  constructor(gateway: Recorder, setup: Setup, request: Sighting) {
    this.#gateway = gateway;
    this.#setup = setup;
    this.#request = request;
  }

  /** Changes whenever the exchange moves. */
  get progress(): number {
    return this.#calls.length + (this.status ?? 0) + this.bytesDown + (this.upload?.size ?? 0);
  }

  lookOutFor(needles: Needles): void {
    if (!needles.empty && !this.secrets.includes(needles)) this.secrets.push(needles);
  }

  redact(text: string): string {
    return this.#gateway.redactor.text(text, this.#known());
  }

  redactUrl(url: string): string {
    return this.#gateway.redactor.url(url, this.#known());
  }

  decided(facts: Facts, verdict: Verdict): void {
    this.decision = decisionOf(facts, verdict, this);
  }

  /** After an approval, the decision that counts is the one that is yet to be made. */
  decideAfresh(setup: Setup): void {
    [this.#setup, this.#time, this.decision] = [setup, Date.now(), undefined];
  }

  startCapture(request: AgentRequest, budget: Budget): void {
    this.capturer ??= new Capturer(request, this.upload, this.#setup.snapshot.limits, budget);
  }

  /** Resolves once the first decision is in the log. */
  begin(alone = false): Promise<void> | undefined {
    this.#begun = true;
    return this.#gateway.log.begin(this.#intent(), this.#setup.snapshot, alone);
  }

  /** The same for a call of Postern's own, which its record allows and no rule. */
  beginOwn(credential: string | undefined): Promise<void> | undefined {
    this.decision = { ...this.#undecided(undefined), verdict: "allow", credential };
    return this.begin();
  }

  /** Resolves once the latest decision is in the log, as a further hop. */
  hop(cause: "redirect" | "retry"): Promise<void> {
    return this.#gateway.log.hop({ id: this.id, cause, ...(this.decision as Decision) }, this.#setup.snapshot);
  }

  /** Gives the notes for the next request upstream, to be filled in as it goes. */
  call(): Call {
    const call: Call = {
      sent: false,
      address: undefined,
      unchecked: undefined,
      via: undefined,
      protocol: undefined,
      pool: undefined,
      cookies: false,
      status: undefined,
    };
    this.#calls.push(call);
    return call;
  }

  /** Ends the exchange as refused, and gives the answer for the agent. */
  refuse(refusal: Refusal): Problem {
    this.status = REFUSALS[refusal.code][0];
    this.end("refused", refusal);
    // The usual advice with a 503 is to try again.
    const withheld = this.status === 503 && this.#calls.some((call) => call.status !== undefined);
    const detail = withheld ? WITHHELD : this.redact(refusal.detail);
    const problem = problemOf(
      { code: refusal.code, detail },
      this.id,
      this.#request.headers,
      this.refusalMembers?.(detail),
    );
    if (!(refusal instanceof RateLimited)) return problem;
    return { ...problem, headers: [...problem.headers, "Retry-After", String(refusal.retryAfter)] };
  }

  end(outcome: Outcome["outcome"], refusal?: Refusal): void {
    const { log, redactor, observe } = this.#gateway;
    const { upload } = this;
    const sent = this.#calls.some((call) => call.sent);
    const left = sent && upload && upload.size > 0 ? upload : undefined;
    const type = left && header(this.#request.headers, "content-type");
    const record: Outcome = {
      id: this.id,
      calls: this.#calls,
      stripped: this.stripped.length > 0 ? this.stripped.map((name) => this.redact(name)) : undefined,
      body: left && { type: type && this.redact(type), size: left.size, sha256: left.sha256() },
      status: this.status,
      outcome,
      code: refusal?.code,
      reason: refusal && this.redact(refusal.reason ?? refusal.detail),
      echo: this.echo,
      labelsAdded: this.labelsAdded,
      bytesUp: left?.size ?? 0,
      bytesDown: this.bytesDown,
      durationMs: Math.round((performance.now() - this.#start) * 10) / 10,
    };
    const capture = this.capturer?.finish(this.id, this.stripped, redactor, this.#known());
    if (this.#begun) log.end(record, sent ? capture : undefined);
    else log.refuse(this.#intent(refusal), record, this.#setup.snapshot);
    observe?.(this.#request.caller, record);
  }

  #intent(refusal?: Refusal): Intent {
    const { caller, client, parent } = this.#request;
    return {
      id: this.id,
      time: this.#time,
      agent: caller?.agent,
      session: caller?.session,
      client,
      undecided: this.decision ? undefined : true,
      parent,
      approval: this.approval,
      ...(this.decision ?? this.#undecided(refusal)),
    };
  }

  #undecided(refusal: Refusal | undefined): Decision {
    const { method, target, url = target && urlOf(target) } = this.#request;
    // Cut only after redacting, or the start of a secret could be left standing.
    const seen = { method: method && this.redact(method).slice(0, 64), url: url && this.redactUrl(url).slice(0, 2048) };
    return { ...seen, verdict: "deny", code: refusal?.code } as Decision;
  }

  #known(): Needles[] {
    return [this.#setup.keyring.allSecrets(), ...this.secrets];
  }
}

/** Records a request that is refused before the rules are asked, and gives its answer. */
export function turnAway(gateway: Gateway, request: Sighting, refusal: Refusal): Problem {
  return new Journal(gateway, gateway.setup, request).refuse(refusal);
}
