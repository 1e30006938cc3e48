import type { ServerHttp2Session } from "node:http2";
import type { Socket } from "node:net";
import { type Caller, hasExpired, type Logins } from "../agents/logins.ts";
import type { Gateway } from "../exchange/gateway.ts";
import { AGENT_LEFT } from "../exchange/request.ts";
import type { Cancellation } from "../http/cancellation.ts";
import { Roster } from "../http/roster.ts";
import { Refused } from "../rules/refusal.ts";
import type { Origin } from "../rules/target.ts";

const KEEP_ALIVE_MS = 60_000;

/** What a CONNECT settled for everything inside it. */
export interface Tunnel {
  readonly origin: Origin;
  readonly authorization: string | undefined;
  /** The TLS hello named another host. */
  readonly wrongName: boolean;
}

/** The open connections of each holder, oldest first. */
export class Census {
  readonly #held = new Map<string, Set<Connection>>();

  /** The holder's oldest connection, if it has as many as `limit`. */
  oldestIfFull(holder: string, limit: number): Connection | undefined {
    const held = this.#held.get(holder);
    return held && held.size >= limit ? held.values().next().value : undefined;
  }

  enter(holder: string, connection: Connection): void {
    this.#held.set(holder, (this.#held.get(holder) ?? new Set<Connection>()).add(connection));
  }

  leave(holder: string, connection: Connection): void {
    const held = this.#held.get(holder);
    if (held?.delete(connection) && held.size === 0) this.#held.delete(holder);
  }
}

/** One TCP connection from an agent, through all the layers that come to run on it. */
export class Connection {
  readonly gateway: Gateway;
  readonly socket: Socket;
  readonly client: string;
  /** The layer that HTTP/1 is read from. */
  innermost: Socket;
  session: ServerHttp2Session | undefined;
  tunnel: Tunnel | undefined;
  /** Who last logged in on it. */
  caller: Caller | undefined;
  /** The exchanges under way, which end when it does. */
  readonly exchanges = new Roster<Cancellation>();
  /** How many HTTP/1 requests wait for the answer to an earlier one. */
  pipelined = 0;
  readonly #census: Census;
  readonly #opened = performance.now();
  #holder: string | undefined;
  #deadline: { readonly at: number; readonly onLate: () => void } | undefined;
  #keptAlive = false;
  #login: { readonly logins: Logins; readonly authorization: string | undefined; readonly caller: Caller } | undefined;

  constructor(gateway: Gateway, census: Census, socket: Socket, client: string) {
    this.gateway = gateway;
    this.socket = socket;
    this.innermost = socket;
    this.client = client;
    this.#census = census;
    socket.on("error", () => {}).on("close", () => this.#closed());
  }

  /**
   * Counts it as not logged in, until the deadline. If its address has too many such, this gives the oldest, which must
   * go: were the newest refused, one agent's idle connections would lock out every other at that address.
   */
  admit(onLate: () => void): Connection | undefined {
    const holder = `address ${this.client}`;
    const displaced = this.#census.oldestIfFull(holder, this.gateway.setup.snapshot.limits.anonymousConnections);
    if (displaced) displaced.#countAs(undefined);
    this.#countAs(holder);
    this.setDeadline(onLate);
    return displaced;
  }

  /** Whether anything else that is written now could be taken for the answer to an earlier request. */
  get owesAnswers(): boolean {
    return this.exchanges.size > 0 || this.pipelined > 0;
  }

  /** It has had half of its time to log in. Closed with an answer now, it is not cut off as it asks again. */
  get dueToClose(): boolean {
    return !this.caller && performance.now() - this.#opened > this.gateway.setup.snapshot.limits.handshakeTimeout / 2;
  }

  /** Checks the login of one request. The token's signature is verified once for each snapshot. */
  identify(authorization: string | undefined): Caller {
    const { logins, snapshot } = this.gateway.setup;
    let login = this.#login;
    if (login?.logins !== logins || login.authorization !== authorization) {
      const caller = logins.identify(authorization, this.client);
      this.caller = typeof caller === "string" ? undefined : caller;
      if (typeof caller === "string") throw loginRefused(caller);
      // Here too, so that an expired token takes none of the agent's connections.
      if (hasExpired(caller)) throw loginRefused("The token has expired.");
      const holder = `agent ${caller.agent}`;
      if (holder !== this.#holder && this.#census.oldestIfFull(holder, snapshot.limits.agentConnections)) {
        throw new Refused("overloaded", "This agent has too many connections open. Close some, or reuse them.");
      }
      this.#countAs(holder);
      this.clearDeadline();
      login = { logins, authorization, caller };
      this.#login = login;
    }
    this.caller = login.caller;
    if (hasExpired(login.caller)) throw loginRefused("The token has expired.");
    return login.caller;
  }

  setDeadline(onLate: () => void): void {
    this.#deadline = { at: performance.now() + this.gateway.setup.snapshot.limits.handshakeTimeout, onLate };
  }

  clearDeadline(): void {
    this.#deadline = undefined;
  }

  /** Call it a few times a second. A connection that is gone by then has cost no timer and no socket options. */
  keepTime(): void {
    if (!this.#keptAlive) this.socket.setKeepAlive(true, KEEP_ALIVE_MS);
    this.#keptAlive = true;
    const deadline = this.#deadline;
    if (!deadline || performance.now() < deadline.at) return;
    this.clearDeadline();
    deadline.onLate();
  }

  #countAs(holder: string | undefined): void {
    if (holder === this.#holder) return;
    if (this.#holder) this.#census.leave(this.#holder, this);
    this.#holder = this.socket.closed ? undefined : holder;
    if (this.#holder) this.#census.enter(this.#holder, this);
  }

  #closed(): void {
    this.#countAs(undefined);
    for (const cancellation of this.exchanges) cancellation.cancel(AGENT_LEFT);
  }
}

function loginRefused(why: string): Refused {
  return new Refused("proxy_auth_required", `${why} Use the proxy URL that "postern env" prints.`, why);
}
