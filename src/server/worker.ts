import { parseRules } from "../rules/load.ts";
import type { Endpoint, SecretSource } from "../rules/types.ts";
import { Secret } from "../secrets/secret.ts";
import { connectCalls } from "./calls.ts";
import { withoutGrowth } from "./heap.ts";
import { createOperationalLog } from "./operational-log.ts";
import { startProxy } from "./proxy.ts";
import type { Metrics, Rules, Service } from "./service.ts";

// The program that each worker runs. It takes its rules and secrets from the primary, so that all have the same.

type RulesText = Omit<Rules, "snapshot">;

export interface Assignment {
  readonly worker: number;
  readonly rules: RulesText;
  readonly stateFolder: string;
  readonly listen: Endpoint;
  readonly admin: Endpoint | undefined;
}

export interface PrimaryCalls {
  assignment(): Assignment;
  started(failure: string | undefined): void;
  secret(source: SecretSource): Promise<{ readonly value: string; readonly expires: number | undefined }>;
}

export interface WorkerCalls {
  apply(rules: RulesText): Promise<void>;
  obstacle(): Promise<string | undefined>;
  metrics(): Promise<Metrics>;
  stop(): Promise<void>;
  hurry(): Promise<void>;
}

const compile = ({ path, text }: RulesText): Rules => ({
  path,
  text,
  snapshot: withoutGrowth(() => parseRules(text, path)),
});

async function start(): Promise<Service> {
  const { rules, ...assignment } = await primary("assignment");
  const read = async (source: SecretSource): Promise<Secret> => {
    const { value, expires } = await primary("secret", source);
    return new Secret(value, expires);
  };
  return startProxy({ ...assignment, snapshot: compile(rules).snapshot, read, logger: createOperationalLog() });
}

const handlers: WorkerCalls = {
  apply: async (rules) => (await service).apply(compile(rules)),
  obstacle: async () => (await service).obstacle(),
  metrics: async () => (await service).metrics(),
  stop: async () => (await service).stop(),
  hurry: async () => (await service).hurry(),
};
const primary = connectCalls<PrimaryCalls>(process, handlers);
const service = start();

// A terminal and systemd signal the whole group. The primary alone decides what follows.
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => {});

await service.then(
  () => primary("started", undefined),
  (error: Error) => primary("started", error.message),
);
