import type { Headers } from "../http/message.ts";
import type { Recorded } from "./exchange.ts";

export interface CapturedBody {
  readonly base64: string;
  /** False if it went past `limits.capturedBody`, or broke off. */
  readonly whole: boolean;
  /** How many bytes passed. */
  readonly size: number;
}

/** The agent's request and what it was given, with no credential in either. A record of its own, before the outcome. */
export interface Capture {
  readonly id: string;
  readonly request: { readonly headers: Headers; readonly body: CapturedBody | undefined };
  readonly response:
    | {
        readonly status: number;
        readonly statusText: string;
        readonly headers: Headers;
        readonly body: CapturedBody | undefined;
        readonly trailers: Headers;
      }
    | undefined;
}

/** An exchange that was read with the `captures` option. */
export interface WithCapture extends Recorded {
  capture?: Capture;
}

export function isCapture({ id, request, response }: Capture): boolean {
  const isHeaders = (list: unknown): boolean => Array.isArray(list) && list.every((text) => typeof text === "string");
  const isMessage = ({ headers, body }: Capture["request"]): boolean =>
    isHeaders(headers) && (!body || typeof body.base64 === "string");
  const isResponse = !response || (isMessage(response) && isHeaders(response.trailers));
  return typeof id === "string" && Boolean(request) && isMessage(request) && isResponse;
}

/** Roughly what it takes in memory. */
export function weightOf(capture: Capture | undefined): number {
  if (!capture) return 0;
  const { request, response } = capture;
  const texts = [...request.headers, ...(response?.headers ?? []), request.body?.base64, response?.body?.base64];
  return texts.reduce((sum, text) => sum + (text?.length ?? 0), 0);
}
