import { refuseUnavailable } from "../agents/available.ts";
import type { Generation } from "../credentials/generation.ts";
import { unavailable } from "../credentials/record.ts";
import type { Outgoing, OwnRequest, OwnResponse } from "../credentials/scheme.ts";
import type { Cancellation } from "../http/cancellation.ts";
import { filterHeaders, headerValues, type Response } from "../http/message.ts";
import { offerOnlyReadable } from "../masking/response.ts";
import type { Grant } from "../rules/types.ts";
import type { Hop } from "./hop.ts";
import { ownCalls } from "./own-call.ts";
import type { Passage } from "./passage.ts";
import { routeTo } from "./route.ts";
import { isCredentialHeader, stripParameter, stripRequest } from "./strip.ts";

/** The one step that touches secrets and the network. Playback replaces it. */
export interface Sender {
  /** `fresh` asks for a new connection, after a pooled one turned out closed. */
  send(grant: Grant, hop: Hop, fresh: boolean, cancellation: Cancellation): Promise<Response>;
  /** Tells the record of a 401 to the last request. True if it now has a better answer. */
  challenged(response: Response): Promise<boolean>;
}

export type OpenSender = (passage: Passage, grant: Grant) => Sender | Promise<Sender>;

/** Binds an exchange to one generation of its record. Every hop and retry keeps it. */
export const openLiveSender: OpenSender = (passage, { credential }) => {
  const bind = (generation: Generation | undefined): Sender => new LiveSender(passage, credential ?? "", generation);
  const current = credential === undefined ? undefined : passage.setup.keyring.record(credential).current();
  return current instanceof Promise ? passage.cancellation.race(current).then(bind) : bind(current);
};

class LiveSender implements Sender {
  readonly #passage: Passage;
  readonly #credential: string;
  readonly #generation: Generation | undefined;
  /** The last request, if it carried the credential. */
  #injected: Outgoing | undefined;

  constructor(passage: Passage, credential: string, generation: Generation | undefined) {
    this.#passage = passage;
    this.#credential = credential;
    this.#generation = generation;
  }

  async send(grant: Grant, hop: Hop, fresh: boolean, cancellation: Cancellation): Promise<Response> {
    const { gateway, setup, request, journal, alone } = this.#passage;
    const { target } = grant;
    const { agent, session } = request.caller;
    const call = journal.call();
    // A redirect to another origin has dropped the credential, and with it the jar, the pool and the certificate.
    const generation = grant.credential === undefined ? undefined : this.#generation;
    const account = generation?.accountOf(agent, session);

    // Strip, then inject.
    const outgoing = this.#strip(grant, hop, generation);
    // Tool lists are filtered on their way back, which takes their plain text.
    if (grant.guards?.mcp) offerOnlyIdentity(outgoing.headers);
    if (account?.jar && this.#passage.stale) throw this.#passage.stale;
    const cookies = account?.jar?.cookiesFor(target);
    if (cookies) {
      outgoing.headers.push("Cookie", cookies.header);
      journal.lookOutFor(cookies.secrets);
      call.cookies = true;
    }
    this.#lookOut(grant, generation);
    if (journal.secrets.length > 0 || generation?.scheme.challenged) offerOnlyReadable(outgoing.headers);
    this.#injected = generation && outgoing;
    try {
      const injecting = generation?.scheme.inject(outgoing);
      if (injecting) await cancellation.race(injecting);
    } catch (error) {
      throw cancellation.reason ?? unavailable(this.#credential, error);
    }

    // Send. Some logins (NTLM) belong to a connection, so one that carried a caller's own is not lent to another.
    const routing = routeTo(setup, agent, target.origin, grant.addresses, generation?.certificate, call);
    const route = routing instanceof Promise ? await cancellation.race(routing) : routing;
    const pool = gateway.pools.of(
      account?.owner ?? (grant.callerAuth ? `caller:${agent} ${session}` : "nobody"),
      route,
    );
    call.pool = pool.id;
    const { method, path, headers, body, length } = outgoing;
    const sensitive = sensitiveNames(outgoing, grant, generation);
    const response = await pool.send(
      route,
      { method, path, headers, sensitive, body, length, wire: request.wire, alone },
      fresh,
      call,
      cancellation,
    );

    // Settle. By now the scheme may have derived a token, which the response could echo.
    call.status = response.status;
    this.#lookOut(grant, generation);
    const lines = account?.jar ? headerValues(response.headers, "set-cookie") : [];
    if (lines.length > 0) await account?.jar?.store(lines, target, setup.snapshot.limits).catch(refuseUnavailable);
    return response;
  }

  async challenged({ headers }: Response): Promise<boolean> {
    const { cancellation } = this.#passage;
    try {
      const answer = this.#injected && this.#generation?.scheme.challenged?.(this.#injected, headers);
      return (await cancellation.race(Promise.resolve(answer))) === true;
    } catch (error) {
      throw cancellation.reason ?? unavailable(this.#credential, error);
    }
  }

  #strip(
    { method, target, callerAuth }: Grant,
    { headers, upload, length }: Hop,
    generation: Generation | undefined,
  ): Outgoing {
    const { journal, request, setup } = this.#passage;
    const outgoing: Outgoing = {
      method,
      origin: target.origin,
      path: generation?.scheme.parameters?.reduce(stripParameter, target.path) ?? target.path,
      headers: stripRequest(headers, this.#generation?.scheme, callerAuth, journal.stripped),
      body: upload?.open(),
      length,
      callerHeaders: headers,
      wholeBody: async (large) => {
        if (!upload || request.wire === "websocket") return Buffer.alloc(0);
        const whole = await upload.whole(large ? setup.snapshot.limits.agentMemory : undefined);
        outgoing.body = upload.open();
        return whole;
      },
      call: (own) => this.#call(own),
    };
    return outgoing;
  }

  #call(own: OwnRequest): Promise<OwnResponse> {
    const { gateway, setup, request, journal } = this.#passage;
    const cause = {
      parent: journal.id,
      caller: request.caller,
      credential: this.#credential,
      generation: this.#generation,
    };
    return ownCalls(gateway, setup, cause)(own);
  }

  #lookOut({ target }: Grant, generation: Generation | undefined): void {
    const { setup, request, journal } = this.#passage;
    if (request.wire === "tunnel") return;
    journal.lookOutFor(setup.keyring.secretsAt(target.origin));
    if (generation && !setup.keyring.record(this.#credential).isLatest(generation))
      journal.lookOutFor(generation.needles());
  }
}

function sensitiveNames({ headers }: Outgoing, grant: Grant, generation: Generation | undefined): string[] {
  if (generation) return ["cookie", ...generation.scheme.headers, ...(generation.scheme.parameters ? [":path"] : [])];
  if (!grant.callerAuth) return [];
  return headers.filter((name, i) => i % 2 === 0 && isCredentialHeader(name)).map((name) => name.toLowerCase());
}

function offerOnlyIdentity(headers: string[]): void {
  const others = filterHeaders(headers.splice(0), (name) => name !== "accept-encoding");
  headers.push(...others, "accept-encoding", "identity");
}
