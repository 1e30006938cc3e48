import { randomBytes } from "node:crypto";
import type { Caller } from "../agents/logins.ts";
import type { Call, Decision, Intent, Outcome } from "../audit/entries.ts";
import { type Headers, header, withoutQuery } from "../http/message.ts";
import { REFUSALS, type Refusal } from "../rules/refusal.ts";
import { urlOf } from "../rules/target.ts";
import type { Facts, Verdict } from "../rules/types.ts";
import type { Needles } from "../secrets/needles.ts";
import type { Gateway, Setup } from "./gateway.ts";
import { type Problem, problemOf } from "./problem.ts";
import type { Upload } from "./upload.ts";

/** What is known of a request, however malformed. */
export interface Sighting {
  readonly caller: Caller | undefined;
  readonly client: string | undefined;
  readonly method: string | undefined;
  readonly url?: string | undefined;
  readonly headers: Headers;
  /** For a call of Postern's own, what caused it. */
  readonly parent?: string | undefined;
}

type Recorder = Pick<Gateway, "log" | "redactor">;

const PROCESS_ID = randomBytes(6).toString("hex");
let exchangesSeen = 0;

/** Gathers the facts of one exchange and hands them to the audit log. No text gets there but through the redactor. */
export class Journal {
  readonly id = `${PROCESS_ID}-${(++exchangesSeen).toString(36)}`;
  /** What this exchange has sent or could be sent back. It only grows, since a later hop may echo an earlier one's. */
  readonly secrets: Needles[] = [];
  readonly stripped: string[] = [];
  upload: Upload | undefined;
  status: number | undefined;
  echo: Outcome["echo"];
  bytesDown = 0;
  readonly #gateway: Recorder;
  readonly #setup: Setup;
  readonly #request: Sighting;
  readonly #time = Date.now();
  readonly #start = performance.now();
  readonly #calls: Call[] = [];
  #decision: Decision | undefined;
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

  decided(facts: Facts, verdict: Verdict): void {
    const written = urlOf(facts.target);
    const url = this.#gateway.redactor.url(written, this.#known());
    const pick = facts.pick && this.#text(facts.pick);
    const overrides = facts.overrides?.map((method) => this.#text(method));
    const masked =
      (url !== written && withoutQuery(url) !== withoutQuery(written)) ||
      pick !== facts.pick ||
      overrides?.some((method, i) => method !== facts.overrides?.[i]);
    const refusal = "refuse" in verdict ? verdict.refuse : undefined;
    const grant = "allow" in verdict ? verdict.allow : undefined;
    this.#decision = {
      method: facts.method,
      url,
      masked: masked || undefined,
      overrides,
      pick,
      secretInLocation: facts.secretInLocation || undefined,
      verdict: grant ? "allow" : "deny",
      code: refusal?.code,
      rule: grant?.rule.id ?? refusal?.rule,
      credential: grant?.credential,
    };
  }

  /** Resolves once the first decision is in the log. */
  begin(): Promise<void> {
    this.#begun = true;
    return this.#gateway.log.begin(this.#intent(), this.#setup.snapshot);
  }

  /** The same for a call of Postern's own, which its record allows and no rule. */
  beginOwn(credential: string | undefined): Promise<void> {
    this.#decision = { ...this.#undecided(undefined), verdict: "allow", credential } as Decision;
    return this.begin();
  }

  /** Resolves once the latest decision is in the log, as a further hop. */
  hop(cause: "redirect" | "retry"): Promise<void> {
    return this.#gateway.log.hop({ ...(this.#decision as Decision), id: this.id, cause }, this.#setup.snapshot);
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
    return problemOf({ code: refusal.code, detail: this.#text(refusal.detail) }, this.id, this.#request.headers);
  }

  end(outcome: Outcome["outcome"], refusal?: Refusal): void {
    const { upload } = this;
    const left = upload && upload.size > 0 && this.#calls.some((call) => call.sent) ? upload : undefined;
    const type = left && header(this.#request.headers, "content-type");
    const record: Outcome = {
      id: this.id,
      calls: this.#calls,
      stripped: this.stripped.length > 0 ? this.stripped.map((name) => this.#text(name)) : undefined,
      body: left && { type: type && this.#text(type), size: left.size, sha256: left.sha256() },
      status: this.status,
      outcome,
      code: refusal?.code,
      reason: refusal && this.#text(refusal.reason ?? refusal.detail),
      echo: this.echo,
      bytesUp: left?.size ?? 0,
      bytesDown: this.bytesDown,
      durationMs: Math.round((performance.now() - this.#start) * 10) / 10,
    };
    if (this.#begun) this.#gateway.log.end(record);
    else this.#gateway.log.refuse(this.#intent(refusal), record, this.#setup.snapshot);
  }

  #intent(refusal?: Refusal): Intent {
    const { caller, client } = this.#request;
    const decision = this.#decision ?? this.#undecided(refusal);
    return {
      id: this.id,
      time: this.#time,
      agent: caller?.agent,
      session: caller?.session,
      client,
      undecided: this.#decision ? undefined : true,
      parent: this.#request.parent,
      method: decision.method,
      url: decision.url,
      masked: decision.masked,
      overrides: decision.overrides,
      pick: decision.pick,
      secretInLocation: decision.secretInLocation,
      verdict: decision.verdict,
      code: decision.code,
      rule: decision.rule,
      credential: decision.credential,
    };
  }

  #undecided(refusal: Refusal | undefined): Partial<Decision> & Pick<Decision, "verdict"> {
    const { method, url } = this.#request;
    // Cut only after redacting, or the start of a secret could be left standing.
    const redacted = url && this.#gateway.redactor.url(url, this.#known()).slice(0, 2048);
    return { method: method && this.#text(method).slice(0, 64), url: redacted, verdict: "deny", code: refusal?.code };
  }

  #text(text: string): string {
    return this.#gateway.redactor.text(text, this.#known());
  }

  #known(): Needles[] {
    return [this.#setup.keyring.allSecrets(), ...this.secrets];
  }
}

/** Records a request that is refused before the rules are asked, and gives its answer. */
export function turnAway(gateway: Gateway, request: Sighting, refusal: Refusal): Problem {
  return new Journal(gateway, gateway.setup, request).refuse(refusal);
}
