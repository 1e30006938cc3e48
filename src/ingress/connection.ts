import type { Socket } from "node:net";
import { type Caller, hasExpired, type Logins } from "../agents/logins.ts";
import type { Gateway } from "../exchange/gateway.ts";
import { AGENT_LEFT } from "../exchange/request.ts";
import type { Cancellation } from "../http/cancellation.ts";
import { Refused } from "../rules/refusal.ts";
import type { Origin } from "../rules/target.ts";

/** What a CONNECT settled for everything inside it. */
export interface Tunnel {
  readonly origin: Origin;
  readonly authorization: string | undefined;
  /** The TLS hello named another host. */
  readonly wrongName: boolean;
}

/** Counts open connections under the names of those who hold them. */
export class Census {
  readonly #counts = new Map<string, number>();

  enter(holder: string, limit: number): boolean {
    const count = this.#counts.get(holder) ?? 0;
    if (count < limit) this.#counts.set(holder, count + 1);
    return count < limit;
  }

  leave(holder: string): void {
    const count = this.#counts.get(holder) ?? 0;
    if (count > 1) this.#counts.set(holder, count - 1);
    else this.#counts.delete(holder);
  }
}

/** One TCP connection from an agent, through all the layers that come to run on it. */
export class Connection {
  readonly gateway: Gateway;
  readonly socket: Socket;
  readonly client: string;
  tunnel: Tunnel | undefined;
  /** Who last logged in on it. */
  caller: Caller | undefined;
  /** The exchanges under way, which end when it does. */
  readonly exchanges = new Set<Cancellation>();
  readonly #census: Census;
  #holder: string | undefined;
  #deadline: NodeJS.Timeout | undefined;
  #login: { readonly logins: Logins; readonly authorization: string | undefined; readonly caller: Caller } | undefined;

  constructor(gateway: Gateway, census: Census, socket: Socket, client: string) {
    this.gateway = gateway;
    this.socket = socket;
    this.client = client;
    this.#census = census;
    socket.on("error", () => {}).once("close", () => this.#closed());
  }

  /** Whether there is room for one more connection that has not logged in. It has until the deadline to do so. */
  admit(onLate: () => void): boolean {
    const { anonymousConnections } = this.gateway.setup.snapshot.limits;
    this.setDeadline(onLate);
    return this.#countAs(`address ${this.client}`, anonymousConnections);
  }

  /** Checks the login of one request. The token's signature is verified once for each snapshot. */
  identify(authorization: string | undefined): Caller {
    const { logins, snapshot } = this.gateway.setup;
    let login = this.#login;
    if (login?.logins !== logins || login.authorization !== authorization) {
      const caller = logins.identify(authorization, this.client);
      this.caller = typeof caller === "string" ? undefined : caller;
      if (typeof caller === "string") throw loginRefused(caller);
      if (hasExpired(caller)) throw loginRefused("The token has expired.");
      if (!this.#countAs(`agent ${caller.agent}`, snapshot.limits.agentConnections)) {
        throw new Refused("overloaded", "This agent has too many connections open. Close some, or reuse them.");
      }
      this.clearDeadline();
      login = { logins, authorization, caller };
      this.#login = login;
    }
    this.caller = login.caller;
    if (hasExpired(login.caller)) throw loginRefused("The token has expired.");
    return login.caller;
  }

  setDeadline(onLate: () => void): void {
    this.clearDeadline();
    this.#deadline = setTimeout(onLate, this.gateway.setup.snapshot.limits.handshakeTimeout);
  }

  clearDeadline(): void {
    clearTimeout(this.#deadline);
  }

  #countAs(holder: string, limit: number): boolean {
    if (holder === this.#holder || this.socket.closed) return true;
    if (!this.#census.enter(holder, limit)) return false;
    if (this.#holder) this.#census.leave(this.#holder);
    this.#holder = holder;
    return true;
  }

  #closed(): void {
    this.clearDeadline();
    if (this.#holder) this.#census.leave(this.#holder);
    this.#holder = undefined;
    for (const cancellation of this.exchanges) cancellation.cancel(AGENT_LEFT);
  }
}

function loginRefused(why: string): Refused {
  return new Refused("proxy_auth_required", `${why} Use the proxy URL that "postern env" prints.`, why);
}
