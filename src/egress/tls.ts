import { isIP, type Socket } from "node:net";
import { type ConnectionOptions, checkServerIdentity, connect, type SecureContext, type TLSSocket } from "node:tls";
import type { CheckedAddress } from "./checked.ts";
import { withIntake } from "./intake.ts";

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

export function connectSecurely(to: { host: CheckedAddress; port: number }, settings: TlsSettings): TLSSocket {
  return withIntake((onread) => start({ ...to, onread } as ConnectionOptions, settings));
}

/** Begins TLS inside a tunnel. */
export function secure(socket: Socket, settings: TlsSettings): TLSSocket {
  return start({ socket }, settings);
}

/** Nothing may be written before it has resolved. */
export function handshake(socket: Socket): Promise<void> {
  return new Promise((resolve, reject) => {
    socket.on("error", reject).once("close", () => reject(new Error("the connection closed")));
    socket.once("secureConnect", resolve);
  });
}

function start(way: ConnectionOptions, { host, context, protocols, slot }: TlsSettings): TLSSocket {
  const tls = connect({
    ...way,
    servername: isIP(host) ? undefined : host,
    checkServerIdentity: (_dialled, certificate) => checkServerIdentity(host, certificate),
    secureContext: context,
    ALPNProtocols: protocols,
    session: slot?.session,
    // Stated, or NODE_TLS_REJECT_UNAUTHORIZED in the environment would switch the check off.
    rejectUnauthorized: true,
  });
  if (slot) tls.on("session", (session) => Object.assign(slot, { session }));
  // After a bad record Node would keep the connection, and all that came after the record, for ever.
  return tls.on("error", (error) => tls.destroy(error));
}
