import { type Headers, isGrpc } from "../http/message.ts";
import { REFUSALS, type Refusal, type RefusalCode } from "../rules/refusal.ts";

/** RFC 9209's nearest error type, where it is not that the request was denied. */
const ERROR_TYPES: Partial<Record<RefusalCode, string>> = {
  bad_request: "http_request_error",
  authority_mismatch: "http_request_error",
  headers_too_large: "http_request_error",
  address_denied: "destination_ip_prohibited",
  dns_failed: "dns_error",
  upstream_unreachable: "destination_unavailable",
  upstream_tls: "tls_protocol_error",
  upstream_proxy: "destination_unavailable",
  upstream_failed: "http_protocol_error",
  upstream_timeout: "http_response_timeout",
  credential_unavailable: "proxy_configuration_error",
  audit_unavailable: "proxy_internal_error",
  state_unavailable: "proxy_internal_error",
  overloaded: "connection_limit_reached",
};

const GRPC_UNAVAILABLE = 14;
const GRPC_STATUSES: Record<number, number> = { 400: 3, 403: 7, 404: 5, 407: 16, 421: 3, 429: 8, 431: 8, 504: 4 };

/** A refusal as its client reads it: RFC 9457's problem details, or a status for gRPC. */
export interface Problem {
  readonly status: number;
  readonly headers: Headers;
  readonly bytes: Buffer | undefined;
}

export function problemOf({ code, detail }: Refusal, id: string, requestHeaders: Headers, members?: object): Problem {
  const [status, title] = REFUSALS[code];
  const headers = ["Proxy-Status", `postern; error=${ERROR_TYPES[code] ?? "http_request_denied"}; details="${code}"`];
  if (isGrpc(requestHeaders)) {
    const message = `postern ${code}: ${detail} (${id})`.replace(/[^ -$&-~]+/g, (text) => encodeURIComponent(text));
    const grpcStatus = String(GRPC_STATUSES[status] ?? GRPC_UNAVAILABLE);
    headers.push("content-type", "application/grpc", "grpc-status", grpcStatus, "grpc-message", message);
    return { status: 200, headers, bytes: undefined };
  }
  const bytes = Buffer.from(`${JSON.stringify({ code, title, detail, id, status, ...members })}\n`);
  if (status === 407) headers.push("Proxy-Authenticate", 'Basic realm="postern"');
  headers.push("Content-Type", "application/problem+json", "X-Content-Type-Options", "nosniff");
  headers.push("Cache-Control", "no-store", "Content-Length", String(bytes.length));
  return { status, headers, bytes };
}
