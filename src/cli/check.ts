import { access, constants } from "node:fs/promises";
import { formatEndpoint } from "../rules/endpoint.ts";
import { gapsInDeny } from "../rules/gaps.ts";
import { formatLimit, limits } from "../rules/limits.ts";
import { loadRules } from "../rules/load.ts";
import { formatDuration, formatSize } from "../rules/quantities.ts";
import { formatRange } from "../rules/ranges.ts";
import { shadowedRules } from "../rules/shadows.ts";
import type { Limits, Rule, Scope, SecretSource, Snapshot } from "../rules/types.ts";
import { findProgram } from "../sandbox/paths.ts";
import { describeSource, readSecret } from "../secrets/sources.ts";
import { openVault, type Vault } from "../state/vault.ts";
import { type LocationOptions, rulesFile, stateFolder } from "./locations.ts";

/** Prints what is in force. Warnings leave the status 0: the proxy would start with these rules. */
export async function check(options: LocationOptions): Promise<number> {
  const [file, state] = [rulesFile(options), stateFolder(options)];
  const snapshot = loadRules(file.path);
  const { agents, credentials, policy, dns, upstream, admin, cluster, audit, approvals } = snapshot;
  const usual = limits.parse({});
  const sections: Record<string, readonly string[]> = {
    "rules file": [`${file.path} (${file.from})`],
    state: [`${state.path} (${state.from})`],
    listen: [formatEndpoint(snapshot.listen)],
    admin: admin ? [formatEndpoint(admin)] : [],
    cluster: cluster ? [`from ${describeSource(cluster.url)}`] : [],
    audit: [
      `files of ${formatSize(audit.maxFileSize)}, kept for ${audit.retention ? formatDuration(audit.retention) : "ever"}`,
    ],
    approvals: [`wait ${formatDuration(approvals.timeout)}${approvals.webhook ? ", announced by webhook" : ""}`],
    agents: [...agents].map(([name, { token, from }]) =>
      phrase(name, { token: token && [describeSource(token)], from: from.map(formatRange) }),
    ),
    credentials: [...credentials].map(
      ([name, record]) =>
        `${name}: ${record.type}${record.sources.map((source) => `, from ${describeSource(source)}`).join("")}`,
    ),
    rules: policy.rules.map(describeRule),
    deny: policy.deny.map(describeScope),
    dns: [...dns.servers, ...[...dns.hosts].map(([host, addresses]) => `${host} is ${addresses.join(", ")}`)],
    "extra roots": upstream.ca,
    proxy: upstream.proxy ? [`${upstream.proxy.origin.text} (resolve: ${upstream.proxy.resolve})`] : [],
    limits: Object.entries(snapshot.limits).map(([key, value]) => {
      const source = value === usual[key as keyof Limits] ? "default" : "rules file";
      return `${key} ${formatLimit(key as keyof Limits, value)} (${source})`;
    }),
  };
  for (const [title, lines] of Object.entries(sections)) {
    if (lines.length > 0) console.log(title.padEnd(13) + lines.join(`\n${" ".repeat(13)}`));
  }
  console.log();
  for await (const warning of warnings(snapshot, openVault(state.path))) console.log(`warning: ${warning}`);
  console.log("The rules are valid.");
  return 0;
}

async function* warnings(snapshot: Snapshot, vault: Vault): AsyncGenerator<string> {
  const { agents, credentials, policy, upstream, cluster, approvals } = snapshot;
  const added = new Set(policy.rules.flatMap(({ guards }) => guards?.addLabels ?? []));
  for (const { id, guards, origins, credentials: names } of policy.rules) {
    for (const label of guards?.refuseLabels ?? []) {
      if (!added.has(label)) yield `rule ${id} refuses the label ${label}, which no rule adds. Check its spelling.`;
    }
    const isGit = id.endsWith(":git") && origins[0]?.host === "github.com";
    if (isGit && names.some((name) => credentials.get(name)?.type === "bearer")) {
      yield `rule ${id}: git takes no bearer token. Make the record basic, with the username x-access-token.`;
    }
  }
  if (cluster) yield* missing("cluster.url", cluster.url, vault);
  const webhook = approvals.webhook?.url;
  if (typeof webhook === "object") yield* missing("approvals.webhook.url", webhook, vault);
  for (const [rule, by] of shadowedRules(policy)) {
    yield `rule ${rule.id} is shadowed: ${by.id} takes all of its requests first. Reorder or narrow them.`;
  }
  for (const { entry, rule, origin } of gapsInDeny(policy)) {
    yield `deny entry ${entry.id} covers https on port 443, but rule ${rule.id} also reaches ${origin.text}. Add that origin to the entry.`;
  }
  for (const [name, record] of credentials) {
    for (const source of record.sources) yield* missing(`credential ${name}`, source, vault);
    if (record.type === "github-app") yield* unusableKey(`credential ${name}`, record.secret, vault);
  }
  for (const [name, { token }] of agents) if (token) yield* missing(`the token of agent ${name}`, token, vault);
  for (const path of upstream.ca) {
    if (!(await isReadable(path))) yield `upstream.ca: ${path} cannot be read.`;
  }
}

/** A command is not run and the vault is not unlocked: either may prompt, or cost something. */
async function* missing(owner: string, source: SecretSource, vault: Vault): AsyncGenerator<string> {
  if ("command" in source) {
    const [program] = source.command;
    if (!findProgram(program, source.cwd)) yield `${owner} is missing: the program ${program} was not found.`;
    return;
  }
  if ("vault" in source) {
    if (!vault.names().includes(source.vault)) yield `${owner} is missing: run "postern secret set ${source.vault}".`;
    return;
  }
  try {
    await readSecret(source, vault);
  } catch (error) {
    yield `${owner} is missing: ${(error as Error).message}`;
  }
}

async function* unusableKey(owner: string, source: SecretSource, vault: Vault): AsyncGenerator<string> {
  if ("command" in source || "vault" in source) return;
  const key = await readSecret(source, vault).catch(() => undefined);
  const { jwtSigner } = await import("../credentials/schemes/jwt.ts");
  try {
    if (key) jwtSigner(key.reveal());
  } catch (error) {
    yield `${owner} cannot sign: ${(error as Error).message}.`;
  }
}

function isReadable(path: string): Promise<boolean> {
  return access(path, constants.R_OK).then(
    () => true,
    () => false,
  );
}

function describeScope({ id, origins, agents, methods, paths }: Scope): string {
  return phrase(`${id}: ${origins?.map(({ text }) => text).join(", ") ?? "every origin"}`, { agents, methods, paths });
}

function describeRule(rule: Rule): string {
  return phrase(describeScope(rule), {
    credential: rule.credentials,
    callerAuth: rule.callerAuth ? ["keep"] : [],
    addresses: rule.addresses.https.ranges.map(formatRange),
    redirects: rule.redirects && ["same origin", ...rule.redirects.origins],
    intercept: rule.intercept ? [] : ["false"],
    ...rule.guards?.written,
    "labels.add": rule.guards?.addLabels,
    "labels.refuse": rule.guards?.refuseLabels,
    approve: rule.guards?.approve ? ["true"] : [],
    limit: rule.guards?.limits.map(({ requests, per }) => `${requests} per ${formatDuration(per)}`),
    pagination: rule.pagesOnSamePath ? ["same-path"] : [],
    capture: rule.capture ? ["true"] : [],
  });
}

function phrase(head: string, parts: Record<string, Iterable<string> | undefined>): string {
  const lists = Object.entries(parts).map(([key, values = []]) => [key, [...values].join(", ")]);
  return [head, ...lists.filter(([, text]) => text).map((pair) => pair.join(" "))].join("; ");
}
