import { definitionOf, locate, sourceOf } from "./credential-definition.ts";
import { limits } from "./limits.ts";
import { coveringPatterns } from "./origins.ts";
import { approvals, audit, type RulesFile } from "./schema.ts";
import type { Origin } from "./target.ts";
import type { Snapshot, UpstreamProxy } from "./types.ts";

/** The part of a snapshot that no decision depends on. */
export type Settings = Omit<Snapshot, "hash" | "recorded" | "policy">;

export function agentsOf(file: RulesFile): NonNullable<RulesFile["agents"]> {
  return file.agents ?? { default: {} };
}

/** Fills in the defaults, and resolves paths against the rules file's folder. */
export function settingsOf(file: RulesFile, folder: string): Settings {
  const proxy = file.upstream?.proxy;
  const { maxFileSize, retention } = file.audit ?? audit.parse({});
  const { timeout, webhook } = file.approvals ?? approvals.parse({});
  return {
    listen: file.listen,
    admin: file.admin,
    cluster: file.cluster ? { url: sourceOf(file.cluster.url, folder) } : undefined,
    audit: { maxFileSize, retention },
    approvals: {
      timeout,
      webhook: webhook && {
        url: typeof webhook.url === "string" ? webhook.url : sourceOf(webhook.url, folder),
        addresses: { ranges: webhook.addresses ?? [], confined: false },
      },
    },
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

function proxyOf(proxy: NonNullable<NonNullable<RulesFile["upstream"]>["proxy"]>): UpstreamProxy {
  const origins = new Set(proxy.except.map(({ pattern }) => pattern.text));
  const hosts = proxy.except.filter(({ anyPort }) => anyPort).map(({ pattern }) => pattern.host);
  const bypasses = (origin: Origin): boolean =>
    hosts.some((host) => (host.startsWith("*") ? origin.host.endsWith(host.slice(1)) : origin.host === host)) ||
    coveringPatterns(origin).some((text) => origins.has(text));
  return { origin: proxy.url, credential: proxy.credential, resolve: proxy.resolve, bypasses };
}

function mapValues<From, To>(record: Record<string, From>, change: (value: From) => To): Map<string, To> {
  return new Map(Object.entries(record).map(([key, value]) => [key, change(value)]));
}
