import { connect, isIPv6, type Socket } from "node:net";
import type { Cancellation } from "../http/cancellation.ts";
import type { CheckedAddress } from "./checked.ts";
import { connectSecurely, type TlsSettings } from "./tls.ts";

/** RFC 8305, section 5. */
const ATTEMPT_DELAY_MS = 250;
const MOST_ATTEMPTS = 8;
const KEEP_ALIVE_MS = 60_000;

export interface Dialled {
  readonly socket: Socket;
  readonly address: CheckedAddress;
}

/**
 * Connects to whichever address answers first. A slow one keeps trying while the next is started. With `tls`, the
 * handshake has begun by then.
 */
export function race(
  addresses: readonly CheckedAddress[],
  port: number,
  tls: TlsSettings | undefined,
  stop: Cancellation,
): Promise<Dialled> {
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
      const to = { host: address, port };
      const socket = tls ? connectSecurely(to, tls) : connect(to);
      trying.add(socket);
      socket.on("error", (error) => {
        if (!trying.delete(socket)) return;
        if (waiting.length > 0) tryNext();
        else if (trying.size === 0) reject(error);
      });
      socket.once("connect", () => {
        trying.delete(socket);
        dropOthers();
        socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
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
