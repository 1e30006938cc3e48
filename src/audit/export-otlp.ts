import { hash } from "node:crypto";
import { parseTarget } from "../rules/target.ts";
import { describeExchange, type Leg, type Recorded } from "./exchange.ts";
import { safeJson } from "./text.ts";

/** Keeps a line below the 1 MiB that the OpenTelemetry Collector's file receiver reads by default. */
const SPANS_PER_LINE = 400;
const SPAN_KIND_CLIENT = 3;
const STATUS_ERROR = 2;

type Attributes = Record<string, string | number | boolean | null | undefined>;

/** OTLP JSON: each line is a request for `/v1/traces`, with a span for each exchange and an event for each hop. */
export async function* toOtlp(batches: AsyncIterable<Recorded[]>, version: string): AsyncGenerator<string> {
  const resource = { attributes: attributes({ "service.name": "postern", "service.version": version }) };
  const line = (spans: object[]): string =>
    `${safeJson({ resourceSpans: [{ resource, scopeSpans: [{ scope: { name: "postern" }, spans }] }] })}\n`;
  const spans: object[] = [];
  for await (const batch of batches) {
    for (const recorded of batch) {
      if (spans.length === SPANS_PER_LINE) yield line(spans.splice(0));
      spans.push(span(recorded));
    }
  }
  yield line(spans);
}

function span(recorded: Recorded): object {
  const exchange = describeExchange(recorded);
  const { id, parent, code, status, outcome } = exchange;
  const start = nanoseconds(recorded.intent.time);
  const failed = code !== null || outcome === "cut" || (status ?? 0) >= 400;
  return {
    traceId: hash("sha256", `trace ${parent ?? id}`).slice(0, 32),
    spanId: spanId(id),
    parentSpanId: parent === null ? undefined : spanId(parent),
    name: exchange.method ?? "HTTP",
    kind: SPAN_KIND_CLIENT,
    startTimeUnixNano: start,
    endTimeUnixNano: nanoseconds(recorded.intent.time + (exchange.durationMs ?? 0)),
    attributes: attributes({
      ...legAttributes(exchange),
      "client.address": exchange.client,
      "session.id": exchange.session,
      "http.request.body.size": exchange.bytesUp,
      "http.response.body.size": exchange.bytesDown,
      "error.type": failed ? String(code ?? (outcome === "cut" ? outcome : status)) : null,
      "postern.id": id,
      "postern.agent": exchange.agent,
      "postern.outcome": outcome,
      "postern.echo": exchange.echo,
      "postern.count": exchange.count,
    }),
    events: exchange.hops.map((hop) => ({
      timeUnixNano: start,
      name: hop.cause,
      attributes: attributes(legAttributes(hop)),
    })),
    status: failed ? { code: STATUS_ERROR, message: exchange.reason } : {},
  };
}

function legAttributes(leg: Leg): Attributes {
  const origin = parseTarget(leg.url ?? "")?.origin;
  return {
    "http.request.method": leg.method,
    "http.response.status_code": leg.status,
    "url.full": leg.url,
    "server.address": origin?.host,
    "server.port": origin?.port,
    "network.peer.address": leg.address,
    "postern.verdict": leg.verdict,
    "postern.code": leg.code,
    "postern.rule": leg.rule,
    "postern.credential": leg.credential,
    "postern.sent": leg.sent,
  };
}

function attributes(values: Attributes): object[] {
  return Object.entries(values).flatMap(([key, value]): object[] => {
    if (value === null || value === undefined) return [];
    if (typeof value === "number") return [{ key, value: { intValue: String(value) } }];
    return [{ key, value: typeof value === "boolean" ? { boolValue: value } : { stringValue: value } }];
  });
}

function spanId(id: string): string {
  return hash("sha256", `span ${id}`).slice(0, 16);
}

/** As text, since the number is past what a double holds exactly. */
function nanoseconds(milliseconds: number): string {
  return `${Math.round(milliseconds * 1000)}000`;
}
