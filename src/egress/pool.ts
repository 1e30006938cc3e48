import type { Cancellation } from "../http/cancellation.ts";
import { NO_HEADERS, type Response } from "../http/message.ts";
import type { AddressPolicy } from "../rules/types.ts";
import { addressRefusal } from "./address.ts";
import type { OriginRequest, Trace } from "./call.ts";
import { dial, type Link, type Route } from "./dial.ts";
import type { Http1Connection } from "./http1.ts";
import { Http2Connection } from "./http2.ts";
import { readOnAfterFailedWrite } from "./last-word.ts";
import { relayBothWays } from "./switched.ts";
import type { SessionSlot } from "./tls.ts";

type Connection = Http1Connection | Http2Connection;

const MOST_IDLE = 256;

/** The connections of one owner to one origin. */
export class Pool implements SessionSlot {
  readonly id: string;
  session: Buffer | undefined;
  readonly #idle: Http1Connection[] = [];
  readonly #sessions = new Set<Http2Connection>();
  readonly #admitted = new WeakMap<Link, WeakSet<AddressPolicy>>();
  /** While a connection that may turn out to be HTTP/2 is being made, others wait to share it. */
  #dialling: Promise<unknown> | undefined;
  #speaksHttp1 = false;
  #closed = false;

  constructor(id: string) {
    this.id = id;
  }

  /** `fresh` passes over idle HTTP/1.1 connections, after one of them turned out closed. */
  send(
    route: Route,
    request: OriginRequest,
    fresh: boolean,
    trace: Trace,
    cancellation: Cancellation,
  ): Promise<Response> {
    if (request.wire === "websocket" || request.wire === "tunnel")
      return this.#switch(route, request, trace, cancellation);
    // Without TLS there is no ALPN, so only an agent that speaks HTTP/2 itself vouches that the origin does.
    const http2 = route.origin.scheme === "http" ? request.wire === "h2" : undefined;
    const pooled = this.#pooled(route, fresh, http2);
    if (!pooled) return this.#sendOnNew(route, request, fresh, http2, trace, cancellation);
    note(trace, pooled.link);
    return pooled.send(request, trace, cancellation);
  }

  async #sendOnNew(
    route: Route,
    request: OriginRequest,
    fresh: boolean,
    http2: boolean | undefined,
    trace: Trace,
    cancellation: Cancellation,
  ): Promise<Response> {
    let connection: Connection | undefined;
    while (!connection && http2 !== false && this.#dialling && !this.#speaksHttp1) {
      const failed = await cancellation.race(this.#dialling);
      connection = this.#pooled(route, fresh, http2);
      if (failed) break;
    }
    connection ??= await this.#connect(route, http2, cancellation);
    note(trace, connection.link);
    return connection.send(request, trace, cancellation);
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#idle.splice(0)) connection.link.socket.destroy();
    for (const session of this.#sessions) session.close();
  }

  #pooled(route: Route, fresh: boolean, http2: boolean | undefined): Connection | undefined {
    if (http2 !== false && this.#sessions.size > 0) {
      for (const session of this.#sessions) if (session.hasRoom && this.#admits(session.link, route)) return session;
    }
    if (fresh || http2) return undefined;
    for (let i = this.#idle.length - 1; i >= 0; i--) {
      const connection = this.#idle[i] as Http1Connection;
      if (connection.link.socket.destroyed || !this.#admits(connection.link, route)) continue;
      if (i === this.#idle.length - 1) this.#idle.pop();
      else this.#idle.splice(i, 1);
      return connection;
    }
    return undefined;
  }

  /** Another rule may have opened the connection, to an address that this request's rule does not admit. */
  #admits(link: Link, { addresses }: Route): boolean {
    const policies = this.#admitted.get(link) as WeakSet<AddressPolicy>;
    if (policies.has(addresses)) return true;
    const admitted = link.address ? addressRefusal(link.address, addresses) === undefined : !addresses.confined;
    if (admitted) policies.add(addresses);
    return admitted;
  }

  async #connect(route: Route, http2: boolean | undefined, cancellation: Cancellation): Promise<Connection> {
    const opening = this.#open(route, http2);
    const settled = (failed: boolean): boolean => {
      if (this.#dialling === dialling) this.#dialling = undefined;
      return failed;
    };
    const dialling = opening.then(
      () => settled(false),
      () => settled(true),
    );
    if (http2 !== false) this.#dialling ??= dialling;
    try {
      return await cancellation.race(opening);
    } catch (error) {
      // Others may be waiting for this dial, so it goes on without the request that began it.
      opening.then((unused) => unused instanceof Http2Connection || unused.link.socket.destroy()).catch(() => {});
      throw error;
    }
  }

  async #open(route: Route, http2: boolean | undefined): Promise<Connection> {
    // undici takes longer to load than the rest of the proxy, so it waits for the first connection.
    const { Http1Connection } = await import("./http1.ts");
    const link = await dial(route, ["h2", "http/1.1"], this);
    const { socket } = link;
    readOnAfterFailedWrite(socket);
    this.#admitted.set(link, new WeakSet([route.addresses]));
    if (http2 ?? ("alpnProtocol" in socket && socket.alpnProtocol === "h2")) {
      this.#speaksHttp1 = false;
      const session = new Http2Connection(link, route);
      await session.ready;
      this.#sessions.add(session);
      socket.once("close", () => this.#sessions.delete(session));
      return session;
    }
    this.#speaksHttp1 = http2 === undefined;
    const connection = new Http1Connection(link, route, this.#release);
    socket.once("close", () => {
      const index = this.#idle.indexOf(connection);
      if (index >= 0) this.#idle.splice(index, 1);
    });
    return connection;
  }

  readonly #release = (connection: Http1Connection): void => {
    const { socket } = connection.link;
    if (this.#closed || this.#idle.length >= MOST_IDLE) setImmediate(() => socket.destroy());
    else if (!socket.destroyed) this.#idle.push(connection);
  };

  /** A WebSocket or an unopened tunnel keeps its connection to itself. */
  async #switch(route: Route, request: OriginRequest, trace: Trace, cancellation: Cancellation): Promise<Response> {
    const websocket = request.wire === "websocket" ? await import("./websocket.ts") : undefined;
    const link = await dial(route, websocket && ["http/1.1"], this);
    note(trace, link);
    trace.protocol = request.wire;
    cancellation.onCancel(() => link.socket.destroy());
    cancellation.throwIfCancelled();
    if (websocket) return websocket.upgrade(link, route, request, trace, cancellation);
    trace.sent = true;
    return {
      status: 200,
      statusText: "",
      headers: NO_HEADERS,
      body: relayBothWays(link.socket, request.body, cancellation),
    };
  }
}

function note(trace: Trace, { address }: Link): void {
  trace.address = address;
  if (!address) trace.unchecked = true;
}
