import { hash, randomBytes, timingSafeEqual } from "node:crypto";

const TICKET_MS = 10 * 60_000;

/**
 * A link carries a ticket that works once and is traded for the token. So what stays behind in the browser's history,
 * or in a copy of the terminal's output, opens nothing.
 */
export interface Login {
  /** Makes a ticket and announces it, unless the last one is still good. */
  offer(): void;
  redeem(ticket: string): string | undefined;
  admits(authorization: string | undefined): boolean;
}

export function createLogin(announce: (ticket: string) => void): Login {
  const token = randomText();
  let offered = { ticket: "", expires: 0 };

  return {
    offer() {
      if (Date.now() < offered.expires) return;
      offered = { ticket: randomText(), expires: Date.now() + TICKET_MS };
      announce(offered.ticket);
    },
    redeem(ticket) {
      if (Date.now() >= offered.expires || !isSame(ticket, offered.ticket)) return undefined;
      offered.expires = 0;
      return token;
    },
    admits: (authorization = "") => isSame(authorization, `Bearer ${token}`),
  };
}

function randomText(): string {
  return randomBytes(24).toString("base64url");
}

function isSame(given: string, wanted: string): boolean {
  return timingSafeEqual(hash("sha256", given, "buffer"), hash("sha256", wanted, "buffer"));
}
