import { homedir } from "node:os";
import { resolve } from "node:path";
import type * as z from "zod";
import type { credential, secretSource } from "./credential-schema.ts";
import { limits } from "./limits.ts";
import { coveringPatterns } from "./origins.ts";
import type { RulesFile } from "./schema.ts";
import type { Origin } from "./target.ts";
import type { CredentialDefinition, SecretSource, Snapshot, UpstreamProxy } from "./types.ts";

/** The part of a snapshot that no decision depends on. */
export type Settings = Omit<Snapshot, "hash" | "recorded" | "policy">;

export function agentsOf(file: RulesFile): NonNullable<RulesFile["agents"]> {
  return file.agents ?? { default: {} };
}

/** Fills in the defaults, and resolves paths against the rules file's folder. */
export function settingsOf(file: RulesFile, folder: string): Settings {
  const proxy = file.upstream?.proxy;
  return {
    listen: file.listen,
    agents: mapValues(agentsOf(file), (agent) => ({
      token: agent?.token && sourceOf(agent.token, folder),
      from: agent?.from ?? [],
    })),
    credentials: mapValues(file.credentials ?? {}, (record) => definitionOf(record, folder)),
    dns: { servers: file.dns?.servers ?? [], hosts: new Map(Object.entries(file.dns?.hosts ?? {})) },
    upstream: { ca: file.upstream?.ca?.map((path) => locate(path, folder)) ?? [], proxy: proxy && proxyOf(proxy) },
    limits: file.limits ?? limits.parse({}),
  };
}

function definitionOf(record: z.output<typeof credential>, folder: string): CredentialDefinition {
  if (record.type === "none") return { ...record, placeholders: record.placeholders ?? [] };
  const placeholders = record.placeholders ?? (record.secret.env ? [record.secret.env] : []);
  return { ...record, secret: sourceOf(record.secret, folder), placeholders };
}

function sourceOf({ env, file, command }: z.output<typeof secretSource>, folder: string): SecretSource {
  if (command) return { command, cwd: folder };
  return file ? { file: locate(file, folder) } : { env: env as string };
}

function proxyOf(proxy: NonNullable<NonNullable<RulesFile["upstream"]>["proxy"]>): UpstreamProxy {
  const origins = new Set(proxy.except.map(({ pattern }) => pattern.text));
  const hosts = proxy.except.filter(({ anyPort }) => anyPort).map(({ pattern }) => pattern.host);
  const bypasses = (origin: Origin): boolean =>
    hosts.some((host) => (host.startsWith("*") ? origin.host.endsWith(host.slice(1)) : origin.host === host)) ||
    coveringPatterns(origin).some((text) => origins.has(text));
  return { origin: proxy.url, credential: proxy.credential, resolve: proxy.resolve, bypasses };
}

function locate(path: string, folder: string): string {
  return path.startsWith("~/") ? resolve(homedir(), path.slice(2)) : resolve(folder, path);
}

function mapValues<From, To>(record: Record<string, From>, change: (value: From) => To): Map<string, To> {
  return new Map(Object.entries(record).map(([key, value]) => [key, change(value)]));
}
