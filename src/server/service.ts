import type { MetricObjectWithValues, MetricValue } from "prom-client";
import type { Endpoint, Snapshot } from "../rules/types.ts";

export type Metrics = MetricObjectWithValues<MetricValue<string>>[];

/** Valid rules, with the text that another process can compile the same from. */
export interface Rules {
  readonly path: string;
  readonly text: string;
  readonly snapshot: Snapshot;
}

/** A running proxy: this process, or its workers. */
export interface Service {
  readonly endpoint: Endpoint;
  /** Puts rules in force and reads their secrets again. If it rejects, the old ones still stand. */
  apply(rules: Rules): Promise<void>;
  /** Why it cannot serve requests now, if it cannot. */
  obstacle(): Promise<string | undefined>;
  metrics(): Promise<Metrics>;
  /** Lets open exchanges finish, until their time is up or `hurry` is called. */
  stop(): Promise<void>;
  hurry(): void;
}
