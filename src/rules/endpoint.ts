import { parseOrigin } from "./target.ts";
import type { Endpoint } from "./types.ts";

/** Reads `HOST:PORT`, with an IPv6 address in brackets. Port 0 asks the system for a free one. */
export function parseEndpoint(text: string): Endpoint | undefined {
  const [, name = "", port] = /^(\[.+\]|[^:]+):(\d{1,5})$/.exec(text) ?? [];
  const host = parseOrigin("http", name)?.host;
  return host && Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
}

export function formatEndpoint({ host, port }: Endpoint): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}
