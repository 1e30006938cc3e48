import { isIP } from "node:net";
import { secretSource } from "./credential-fields.ts";
import { credential } from "./credential-schema.ts";
import { formatEndpoint, parseEndpoint } from "./endpoint.ts";
import { addressRange, filePath, method, name, oneOrMore, originPattern, parsed, pathGlob } from "./fields.ts";
import { guardKeys } from "./guard-schema.ts";
import { duration, limits, size } from "./limits.ts";
import { parseOriginPattern } from "./origins.ts";
import { PRESET_NAMES } from "./preset-files.ts";
import { parseDuration } from "./quantities.ts";
import { type Origin, parseOrigin, parseTarget, type Target } from "./target.ts";
import * as z from "./zod.ts";

const ID_FAULT = "is not an id. Use up to 300 printable ASCII characters.";
const MAX_FAULT = "is not a whole number from 1 to 20. Write it like 5.";

const origins = oneOrMore(originPattern).meta({ id: "origins", description: "Origins. A host may start with `*.`." });
const addresses = oneOrMore(addressRange).meta({ id: "addresses", description: "IP addresses or CIDR ranges." });

const scope = {
  id: z
    .string()
    .regex(/^[ -~]{1,300}$/, ID_FAULT)
    .optional()
    .describe("Names this entry in the log."),
  agents: oneOrMore(z.string()).optional().describe('The agents that it applies to. Default, or "*": all.'),
  methods: oneOrMore(method).optional().describe("Default: all."),
  paths: oneOrMore(pathGlob).optional().describe("Globs: * within a segment, ** across segments. Default: all."),
};

export const rule = z.strictObject({
  origin: origins,
  ...scope,
  credential: oneOrMore(z.string()).optional().describe("The record to add. Postern-Credential picks from a list."),
  callerAuth: z.literal("keep").optional().describe("Lets the caller's own credentials and cookies through."),
  addresses: addresses.optional().describe("Ranges admitted beyond the public addresses."),
  redirects: z
    .strictObject({
      origins: origins.optional(),
      addresses: addresses.optional(),
      max: z.int(MAX_FAULT).min(1, MAX_FAULT).max(20, MAX_FAULT).default(5),
    })
    .optional()
    .describe("Follow redirects: on the same origin, and without the credential to these origins."),
  pagination: z.literal("same-path").optional().describe("Points links to further pages at the path asked for."),
  intercept: z.boolean().optional().describe("false relays the TLS tunnel unopened."),
  ...guardKeys,
  capture: z.boolean().optional().describe("Keeps headers and bodies, secrets masked, for export and playback."),
});

const mirror = parsed((text): Target | undefined => {
  const target = parseTarget(text.includes("://") ? text : `https://${text}`);
  const path = target && !target.path.includes("*") ? pathGlob.safeParse(target.path).data : undefined;
  return target && path ? { origin: target.origin, path: path.replace(/\/+$/, "") } : undefined;
}, "is not a mirror's URL. Write it like https://mirror.example.com/npm, with no login, query or wildcard.");

const repository = parsed(
  (text) => /^(?:https:\/\/[^/]+\/)?(\w[\w.-]*\/(?:\*|(?!\.+(?:\.git)?\/?$)[\w.-]+?))(?:\.git)?\/?$/.exec(text)?.[1],
  'is not a repository. Write it like acme/site, or "acme/*" for all of one owner.',
);

const preset = z.strictObject({
  preset: z.enum(PRESET_NAMES).describe("A maintained group of rules."),
  ...rule.pick({ agents: true, credential: true, addresses: true, redirects: true }).shape,
  ...rule.pick({ labels: true, approve: true, limit: true, capture: true }).shape,
  id: name.optional().describe("Starts the id of each of its rules. Default: the preset's name."),
  origin: oneOrMore(mirror).optional().describe("For a package manager: the mirror's URL."),
  repositories: oneOrMore(repository).optional().describe("Each as OWNER/NAME or OWNER/*."),
  access: z.enum(["read", "write"]).optional().describe("Default: read."),
  lfsUploads: z.boolean().optional().describe("Opens GitHub's LFS storage, which all repositories share, to uploads."),
  narrowed: z.boolean().optional().describe("The token itself reaches only these repositories, so GraphQL is open."),
});

/** Ruled out by the key `preset`, so that a mistake in a preset is reported as one. */
const ownRule = rule.extend({ preset: z.never().optional() }) as unknown as typeof rule;

export const denial = z.strictObject({ origin: origins.optional(), ...scope });

const short = originPattern.transform((pattern) => ({ origin: [pattern] }));

const agent = z.strictObject({
  token: secretSource.optional().describe("A fixed token, beside those from `postern env`."),
  from: addresses.optional().describe("Callers from these addresses need no token."),
});

const dnsServer = parsed((text) => {
  const endpoint = isIP(text) ? { host: text, port: 53 } : parseEndpoint(text);
  return endpoint?.port && isIP(endpoint.host) ? formatEndpoint(endpoint) : undefined;
}, "is not a DNS server's address. Write it like 10.0.0.2 or 127.0.0.1:5353.");

const hostName = parsed((text) => {
  const host = text.includes(":") ? undefined : parseOrigin("https", text)?.host;
  return host && !isIP(host) ? host : undefined;
}, "is not a host name. Write it like api.example.test, with no scheme, port or wildcard.");

const ipAddress = parsed((text) => (isIP(text) ? text : undefined), "is not an IP address. Write it like 127.0.0.1.");

const proxyUrl = parsed(
  (text): Origin | undefined => {
    const target = parseTarget(text);
    return target?.path === "/" ? target.origin : undefined;
  },
  (text) =>
    text.includes("@")
      ? 'has a login in it. Remove it, and name a basic credential under "credential".'
      : "is not a proxy's URL. Write it like http://proxy.corp.example:3128.",
);

/** As in `NO_PROXY`, a host with no scheme and no port stands for all of them. */
const exception = parsed((text) => {
  const pattern = parseOriginPattern(text);
  if (!pattern) return undefined;
  return { pattern, anyPort: !/:\/\/|:\d+\/?$/.test(text) };
}, 'is not a host or an origin. Write it like wiki.corp.example or "*.corp.example".');

const upstream = z.strictObject({
  ca: oneOrMore(filePath).optional().describe("PEM files, trusted beside the default roots."),
  proxy: z
    .strictObject({
      url: proxyUrl,
      credential: z.string().optional().describe("A basic or bearer record that no rule uses."),
      except: z.array(exception).default([]).describe("Hosts or origins that are dialled directly."),
      resolve: z.enum(["local", "proxy"]).default("local").describe("Who resolves names. Only local checks addresses."),
    })
    .optional(),
});

const dns = z.strictObject({
  servers: oneOrMore(dnsServer).optional().describe("Default: the system's resolver."),
  hosts: z.record(hostName, oneOrMore(ipAddress)).optional().describe("Fixed answers, checked like any other."),
});

const endpoint = parsed(parseEndpoint, "is not HOST:PORT. Write it like 127.0.0.1:8877.");

// "6m" is minutes, and taken for months it would delete the log.
const retention = parsed((text) => {
  const milliseconds = parseDuration(text) ?? 0;
  return milliseconds >= 3_600_000 ? milliseconds : undefined;
}, "is not a time of an hour or more. Write it like 90d or 7y; m is minutes.");

export const audit = z.strictObject({
  maxFileSize: size.prefault("64MiB").describe("A new file is started past this size."),
  retention: retention.optional().describe("Older files are removed. Default: none is."),
});

const webhookUrl = parsed(
  (text) => (parseTarget(text) ? text : undefined),
  "is not a URL. Write it like https://hooks.example.com/postern, or say where it is with { env: NAME }.",
);

export const approvals = z.strictObject({
  timeout: duration.prefault("5m").describe("How long a request waits for an operator."),
  webhook: z
    .strictObject({ url: z.union([webhookUrl, secretSource]), addresses: addresses.optional() })
    .optional()
    .describe("Told of each request that waits."),
});

/** The one description of a rules file. A section whose entries are all commented out is null. */
export const rulesFile = z
  .strictObject({
    version: z.literal(1, "is not one that this Postern reads. Write 1, without quotes."),
    listen: endpoint.prefault("127.0.0.1:8877"),
    admin: endpoint.optional().describe("Where /healthz, /readyz and /metrics are served."),
    cluster: z.strictObject({ url: secretSource }).nullish().describe("A Valkey or Redis that replicas share."),
    agents: z
      .record(name, agent.nullable())
      .nullish()
      .describe('Who may use the proxy. Default: one agent, "default".'),
    credentials: z.record(name, credential).nullish().describe("The records that rules add to requests."),
    rules: z
      .array(z.union([ownRule, preset, short]))
      .nullish()
      .describe("What is allowed. The first that matches applies."),
    deny: z
      .array(z.union([denial, short]))
      .nullish()
      .describe("What is refused whatever the rules say."),
    upstream: upstream.nullish(),
    dns: dns.nullish(),
    limits: limits.nullish(),
    audit: audit.nullish(),
    approvals: approvals.nullish(),
  })
  .meta({ title: "Postern rules" });

export type RuleEntry = z.output<typeof rule>;
export type DenyEntry = z.output<typeof denial>;
export type PresetEntry = z.output<typeof preset>;
export type WrittenFile = z.output<typeof rulesFile>;
/** With its presets expanded. */
export type RulesFile = Omit<WrittenFile, "rules" | "deny"> & {
  readonly rules?: readonly RuleEntry[] | null | undefined;
  readonly deny?: readonly DenyEntry[] | null | undefined;
};
