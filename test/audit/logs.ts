import { generateKeyPairSync } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describeExchange } from "../../src/audit/exchange.ts";
import { CHAIN_START, link } from "../../src/audit/format.ts";
import { readExchanges } from "../../src/audit/reader.ts";
import { findLog } from "../../src/audit/source.ts";
import { verifyLog } from "../../src/audit/verify.ts";
import { openAuditLog } from "../../src/audit/writer.ts";
import { decide } from "../../src/rules/decide.ts";
import { parseRules } from "../../src/rules/load.ts";
import { parseTarget } from "../../src/rules/target.ts";
import { cleanUp, tempFolder } from "../support/scratch.ts";

export const KEYS = generateKeyPairSync("ed25519");
export const RULES = {
  version: 1,
  credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
  rules: [{ id: "api", origin: "https://api.test", credential: "key", redirects: { origins: ["https://cdn.test"] } }],
};
export const SNAPSHOT = snapshotOf(RULES);
export const CALL = { sent: true, address: "192.0.2.1", protocol: "http/1.1", pool: "p", cookies: false, status: 200 };

export function snapshotOf(rules) {
  return parseRules(JSON.stringify(rules), "/rules.yaml");
}

/** An intent with the verdict that `RULES` give. */
export function intent(id, fields = {}) {
  const { agent = "default", method = "GET", url = `https://api.test/${id}` } = fields;
  const { allow, refuse } = decide(SNAPSHOT, { agent: "default", method, target: parseTarget(url) });
  const decision = allow
    ? { verdict: "allow", rule: allow.rule.id, credential: allow.credential }
    : { verdict: "deny", code: refuse.code };
  return { id, time: Date.now(), agent, session: "s", client: "127.0.0.1", method, url, ...decision, ...fields };
}

export function outcome(id, fields = {}) {
  return { id, calls: [CALL], status: 200, outcome: "complete", bytesUp: 0, bytesDown: 2, durationMs: 1, ...fields };
}

export function openLog(folder = tempFolder(), { settings = undefined, ...options } = {}) {
  const checkpoints = [];
  const errors = [];
  const log = openAuditLog({
    folder,
    signingKey: KEYS.privateKey,
    refusalsPerSecond: () => 100,
    onCheckpoint: (checkpoint) => checkpoints.push(checkpoint),
    onError: (error) => errors.push(error),
    settings: settings && (() => ({ maxFileSize: 1e9, ...settings })),
    ...options,
  });
  cleanUp(log.close);

  /** Logs one whole exchange, as the proxy would. */
  async function record(id, fields = {}, ending = {}) {
    const opening = intent(id, fields);
    if (opening.verdict === "deny") {
      return log.refuse(
        opening,
        outcome(id, { calls: [], status: 403, outcome: "refused", code: opening.code }),
        SNAPSHOT,
      );
    }
    await log.begin(opening, SNAPSHOT);
    log.end(outcome(id, ending));
  }
  return { ...log, folder, checkpoints, errors, record };
}

/** One process that logs these exchanges and stops. */
export async function writeChain(ids, folder = undefined, options = {}) {
  const log = openLog(folder, options);
  for (const id of ids) await log.record(id);
  await log.close();
  return log;
}

export function filesOf(folder) {
  return readdirSync(folder)
    .sort()
    .map((name) => join(folder, name));
}

export function editLines(file, edit) {
  const lines = readFileSync(file, "utf8").trimEnd().split("\n");
  writeFileSync(file, `${edit(lines).join("\n")}\n`);
}

/** What a forger can do without the key: give every line its right tag. */
export function relink(lines) {
  const position = { ...CHAIN_START };
  return lines.map((line) => link(position, line.replace(/,"h":"\w+"}$/, "")));
}

export function verified(path, options = {}) {
  return verifyLog(findLog(path), { keys: [KEYS.publicKey], ...options });
}

export async function exchangesIn(path, options = {}) {
  const all = [];
  for await (const batch of readExchanges(findLog(path), options)) all.push(...batch.map(describeExchange));
  return all;
}

export async function idsIn(path, filter = {}) {
  return (await exchangesIn(path, { filter })).map(({ id }) => id);
}
