// A large audit log, made by the real writer from real decisions.
import { generateKeyPairSync, hash } from "node:crypto";
import { openAuditLog } from "../dist/audit/writer.js";
import { decide } from "../dist/rules/decide.js";
import { parseRules } from "../dist/rules/load.js";
import { parseTarget } from "../dist/rules/target.js";
import { DOMAIN } from "./lab.js";

const AGENTS = ["coder", "researcher", "triage", "ci"];
const HOSTS = Array.from({ length: 200 }, (_, index) => `https://api-${index}.${DOMAIN}`);
const CDN = `https://cdn.${DOMAIN}`;
const CALL = { sent: true, address: "192.0.2.1", protocol: "h2", pool: "5c1e90ab", cookies: false, status: 200 };
const IN_FLIGHT = 500;

export const RULES = JSON.stringify({
  version: 1,
  agents: Object.fromEntries(AGENTS.map((name) => [name, {}])),
  credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
  rules: HOSTS.map((origin) => ({
    origin,
    agents: ["*"],
    paths: ["/v1/**"],
    credential: "key",
    redirects: { origins: [CDN] },
  })),
});
export const SIZES = { "100k": 100_000, "1m": 1_000_000 };

const written = new Map();

/** The folder of a log with so many exchanges. It is written once in a run. */
export function auditLog(lab, exchanges) {
  if (!written.has(exchanges)) written.set(exchanges, write(lab.folder(), exchanges));
  return written.get(exchanges);
}

async function write(folder, exchanges) {
  const snapshot = parseRules(RULES, "/rules.yaml");
  const log = openAuditLog({
    folder,
    signingKey: generateKeyPairSync("ed25519").privateKey,
    refusalsPerSecond: () => Infinity,
    onCheckpoint() {},
    onError: console.error,
  });
  const start = Date.now() - exchanges * 50;

  function decision(agent, url, previous) {
    const { allow, refuse } = decide(snapshot, { agent, method: "POST", target: parseTarget(url) }, previous);
    const said = allow
      ? { verdict: "allow", rule: allow.rule.id, credential: allow.credential }
      : { verdict: "deny", code: refuse.code };
    return [{ method: "POST", url, ...said }, allow];
  }

  async function exchange(index) {
    const sha256 = hash("sha256", String(index));
    const id = sha256.slice(-16);
    const agent = AGENTS[Math.floor(index / 7) % AGENTS.length];
    const path = index % 20 === 19 ? `/admin/${index % 997}` : `/v1/items/${index}?page=${index % 9}`;
    const [decided, grant] = decision(agent, HOSTS[index % HOSTS.length] + path);
    const session = `${agent}-${Math.floor(index / 20_000)}`;
    const intent = { id, time: start + index * 50, agent, session, client: "127.0.0.1", ...decided };
    const effect = { id, bytesUp: 0, bytesDown: 0, durationMs: index % 900 };
    if (!grant) {
      return log.refuse(intent, { ...effect, calls: [], status: 403, outcome: "refused", code: intent.code }, snapshot);
    }
    await log.begin(intent, snapshot);
    const isRedirected = index % 50 === 0;
    if (isRedirected) await log.hop({ id, cause: "redirect", ...decision(agent, `${CDN}/${id}`, grant)[0] }, snapshot);
    const calls = isRedirected ? [{ ...CALL, status: 307 }, CALL] : [CALL];
    const body = { type: "application/json", size: index % 4000, sha256 };
    log.end({ ...effect, calls, body, status: 200, outcome: "complete", bytesUp: body.size, bytesDown: index % 9000 });
  }

  for (let done = 0; done < exchanges; done += IN_FLIGHT) {
    await Promise.all(Array.from({ length: IN_FLIGHT }, (_, index) => exchange(done + index)));
  }
  await log.close();
  return folder;
}
