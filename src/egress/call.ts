import type { Body, Headers, Wire } from "../http/message.ts";
import { Refused } from "../rules/refusal.ts";

/** How long a pool keeps a connection that it is not using. */
export const IDLE_MS = 30_000;

export interface OriginRequest {
  readonly method: string;
  readonly path: string;
  /** Without `Host` and framing, which the connection writes. */
  readonly headers: Headers;
  /** Lower-case names that HTTP/2 must keep out of its compression table, where their size would leak them. */
  readonly sensitive: readonly string[];
  readonly body: Body | undefined;
  readonly length: number | undefined;
  /** How the agent sent it. Between HTTP/1.1 and HTTP/2, a TLS origin chooses for itself. */
  readonly wire: Wire;
  /** No other answer is expected, so this one need not wait to be read with others. */
  readonly alone: boolean;
}

/** Filled in as a request goes out, for the audit log. */
export interface Trace {
  sent: boolean;
  address: string | undefined;
  unchecked: true | undefined;
  via: string | undefined;
  protocol: Wire | undefined;
  pool: string | undefined;
}

/** A pooled connection turned out to be closed or closing, before any answer. */
export class ConnectionLost extends Refused {
  /** The origin cannot have acted on the request. */
  readonly unprocessed: boolean;

  constructor(unprocessed: boolean) {
    super("upstream_failed", "The origin closed the connection before it answered.");
    this.unprocessed = unprocessed;
  }
}

export function originFailed(cause: unknown): Refused {
  if (cause instanceof Refused) return cause;
  const code = errorCode(cause);
  if (code === "UND_ERR_HEADERS_OVERFLOW" || code === "HPE_HEADER_OVERFLOW") {
    return new Refused("upstream_failed", "The origin's response head is larger than limits.responseHead.");
  }
  return new Refused("upstream_failed", "The origin broke off or did not speak valid HTTP.", `origin failed: ${code}`);
}

/** A message may quote a header or an address. A code never does. */
export function errorCode(error: unknown): string {
  const { code, name } = error as NodeJS.ErrnoException;
  return code ?? name;
}
