import { http } from "../http/builtin.ts";
import type { Headers } from "../http/message.ts";
import type { Capture, WithCapture } from "./capture.ts";
import { contentOf } from "./captured-content.ts";
import { describeExchange, type Exchange, type Leg } from "./exchange.ts";
import { safeJson } from "./text.ts";

const VERSIONS: Record<string, string> = { "http/1.1": "HTTP/1.1", h2: "HTTP/2", websocket: "HTTP/1.1" };

/** HAR 1.2, with an entry for each request and hop that has a URL. */
export async function* toHar(batches: AsyncIterable<WithCapture[]>, version: string): AsyncGenerator<string> {
  yield `{"log":{"version":"1.2","creator":${JSON.stringify({ name: "Postern", version })},"entries":[`;
  let separator = "\n";
  for await (const batch of batches) {
    const entries = batch.flatMap((recorded) => entriesOf(describeExchange(recorded), recorded.capture));
    if (entries.length === 0) continue;
    yield separator + entries.map(safeJson).join(",\n");
    separator = ",\n";
  }
  yield "\n]}}\n";
}

function entriesOf(exchange: Exchange, capture: Capture | undefined): object[] {
  const legs: Leg[] = [exchange, ...exchange.hops];
  return legs.flatMap((leg, index) =>
    leg.url === null ? [] : entry(exchange, leg, leg.url, legs[index + 1], capture),
  );
}

/** Sizes and times are known only for the whole exchange: the upload goes with its first entry, the rest with its last. */
function entry(exchange: Exchange, leg: Leg, url: string, next: Leg | undefined, capture: Capture | undefined): object {
  const isFirst = leg === exchange;
  const status = (next ? (isFirst ? exchange.firstStatus : leg.status) : exchange.status) ?? 0;
  const time = next ? 0 : (exchange.durationMs ?? 0);
  const size = next ? 0 : (exchange.bytesDown ?? 0);
  const message = { httpVersion: VERSIONS[leg.protocol ?? ""] ?? "", cookies: [], headersSize: -1 };
  const [asked, answered] = [isFirst ? capture?.request : undefined, next ? undefined : capture?.response];
  const query = new URLSearchParams(/\?([^#]*)/.exec(url)?.[1]);
  const { id, agent, session, outcome } = exchange;
  const { verdict, code, rule, credential, sent } = leg;
  return {
    startedDateTime: exchange.time,
    time,
    request: {
      method: leg.method ?? "",
      url,
      ...message,
      headers: namesAndValues(asked?.headers),
      postData: asked?.body && contentOf(asked),
      queryString: [...query].map(([name, value]) => ({ name, value })),
      bodySize: isFirst ? (exchange.bytesUp ?? -1) : -1,
    },
    response: {
      status,
      statusText: http.STATUS_CODES[status] ?? "",
      ...message,
      headers: namesAndValues(answered?.headers),
      content: { size, mimeType: "x-unknown", ...(answered?.body && contentOf(answered)) },
      redirectURL: status >= 300 && status < 400 ? (next?.url ?? "") : "",
      bodySize: size,
    },
    cache: {},
    timings: { send: 0, wait: time, receive: 0 },
    serverIPAddress: leg.address ?? undefined,
    _postern: { id, agent, session, verdict, code, rule, credential, sent, outcome },
  };
}

function namesAndValues(headers: Headers = []): object[] {
  return headers.flatMap((name, i) => (i % 2 === 0 ? { name, value: headers[i + 1] } : []));
}
