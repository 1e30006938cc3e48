import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { isAvailable } from "../agents/available.ts";
import type { Gateway } from "../exchange/gateway.ts";
import type { Metrics } from "./service.ts";

export interface Meter {
  readonly observe: NonNullable<Gateway["observe"]>;
  read(): Promise<Metrics>;
}

/** Every label's values come from the rules file or a fixed list, so an agent cannot add series. */
export function createMeter(gateway: Gateway, worker: number | undefined): Meter {
  const registry = new Registry();
  const registers = [registry];
  if (worker !== undefined) registry.setDefaultLabels({ worker });
  collectDefaultMetrics({ register: registry });
  const counter = (name: string, help: string, ...labelNames: string[]): Counter =>
    new Counter({ name: `postern_${name}_total`, help, labelNames, registers });
  const gauge = (name: string, help: string, read: () => number | Promise<number>): Gauge =>
    new Gauge({
      name: `postern_${name}`,
      help,
      registers,
      async collect(): Promise<void> {
        this.set(await read());
      },
    });

  const exchanges = counter("exchanges", "Exchanges that have ended.", "agent", "outcome", "code");
  const bytes = counter("body_bytes", "Bytes of bodies relayed.", "agent", "direction");
  const echoes = counter("echoed_secrets", "Responses that held a secret.", "action");
  const buckets = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300];
  const help = "How long exchanges took.";
  const duration = new Histogram({ name: "postern_exchange_duration_seconds", help, buckets, registers });
  gauge("open_exchanges", "Exchanges under way.", () => gateway.open.size);
  gauge("audit_writable", "Whether the audit log can be written.", () => Number(gateway.log.writable()));
  gauge("state_available", "Whether the shared state can be reached.", () => isAvailable(gateway.state).then(Number));

  return {
    observe(caller, { outcome, code = "", echo, bytesUp, bytesDown, durationMs }): void {
      const agent = caller?.agent ?? "";
      exchanges.inc({ agent, outcome, code });
      if (bytesUp > 0) bytes.inc({ agent, direction: "up" }, bytesUp);
      if (bytesDown > 0) bytes.inc({ agent, direction: "down" }, bytesDown);
      if (echo) echoes.inc({ action: echo });
      duration.observe(durationMs / 1000);
    },
    read: () => registry.getMetricsAsJSON(),
  };
}
