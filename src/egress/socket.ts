import { connect, isIP, isIPv6, type Socket } from "node:net";
import { type SecureContext, connect as startTls, type TLSSocket } from "node:tls";
import type { Cancellation } from "../http/cancellation.ts";
import type { CheckedAddress } from "./checked.ts";

/** RFC 8305, section 5. */
const ATTEMPT_DELAY_MS = 250;
const MOST_ATTEMPTS = 8;
const KEEP_ALIVE_MS = 60_000;

export interface Dialled {
  readonly socket: Socket;
  readonly address: CheckedAddress;
}

/** Connects to whichever address answers first. A slow one keeps trying while the next is started. */
export function race(addresses: readonly CheckedAddress[], port: number, stop: Cancellation): Promise<Dialled> {
  const waiting = alternateFamilies(addresses).slice(0, MOST_ATTEMPTS);
  const trying = new Set<Socket>();
  let timer: NodeJS.Timeout | undefined;
  return new Promise((resolve, reject) => {
    const dropOthers = (): void => {
      clearTimeout(timer);
      waiting.length = 0;
      for (const socket of trying) socket.destroy();
    };
    const tryNext = (): void => {
      clearTimeout(timer);
      const address = waiting.shift();
      if (!address) return;
      const socket = connect({
        host: address,
        port,
        noDelay: true,
        keepAlive: true,
        keepAliveInitialDelay: KEEP_ALIVE_MS,
      });
      trying.add(socket);
      socket.on("error", (error) => {
        if (!trying.delete(socket)) return;
        if (waiting.length > 0) tryNext();
        else if (trying.size === 0) reject(error);
      });
      socket.once("connect", () => {
        trying.delete(socket);
        dropOthers();
        stop.onCancel(() => socket.destroy());
        resolve({ socket, address });
      });
      timer = setTimeout(tryNext, ATTEMPT_DELAY_MS);
    };
    stop.onCancel((reason) => {
      dropOthers();
      reject(reason);
    });
    tryNext();
  });
}

function alternateFamilies(addresses: readonly CheckedAddress[]): CheckedAddress[] {
  const leading = addresses.filter((address) => isIPv6(address) === isIPv6(addresses[0] ?? ""));
  const others = addresses.filter((address) => !leading.includes(address));
  return addresses.flatMap((_, i) => [...leading.slice(i, i + 1), ...others.slice(i, i + 1)]);
}

/** The TLS session of one pool, which no other pool resumes. */
export interface SessionSlot {
  session: Buffer | undefined;
}

export interface TlsSettings {
  /** The name or address that the certificate must be for. */
  readonly host: string;
  readonly context: SecureContext;
  readonly protocols: string[];
  readonly slot?: SessionSlot;
}

export function secure(socket: Socket, { host, context, protocols, slot }: TlsSettings): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    const tls = startTls({
      socket,
      host,
      servername: isIP(host) ? undefined : host,
      secureContext: context,
      ALPNProtocols: protocols,
      session: slot?.session,
      // Stated, or NODE_TLS_REJECT_UNAUTHORIZED in the environment would switch the check off.
      rejectUnauthorized: true,
    });
    if (slot) {
      tls.on("session", (session) => {
        slot.session = session;
      });
    }
    // After a bad record Node would keep the connection, and all that came after the record, for ever.
    tls.on("error", (error) => tls.destroy(error));
    tls.on("error", reject).once("close", () => reject(new Error("the connection closed")));
    tls.once("secureConnect", () => resolve(tls));
  });
}
