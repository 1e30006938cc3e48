import { generateKeyPairSync, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { startAgent } from "../support/clients.ts";
import { LOOPBACK, PASSWORD, sendJson } from "../support/credentials.ts";
import { bareRepository } from "../support/git.ts";
import { startOrigin } from "../support/index.ts";

const SHORT_LIVED = "RemoteAuth short-lived-3b7f19";
const LOGIN = `Basic ${btoa(`x-access-token:${PASSWORD}`)}`;
const ASSET = randomBytes(3 << 20);

/** A git host that takes only Basic. Its LFS API sends clients to `storage`, with a token for that. */
async function startForge() {
  const { serveGit } = await bareRepository();
  const objects = new Map();
  const store = ({ method, url, headers }, res, { bytes }) => {
    if (headers.authorization !== SHORT_LIVED) return res.writeHead(403).end();
    if (method === "PUT") objects.set(url, bytes);
    res.end(method === "GET" ? objects.get(url) : undefined);
  };
  const storage = await startOrigin(store, { host: "storage.test" });

  function batch(res, { operation, objects: wanted }) {
    const action = (oid) => ({ href: `${storage.url}/${oid}`, header: { Authorization: SHORT_LIVED } });
    const answer = wanted.map((it) => ({ ...it, authenticated: true, actions: { [operation]: action(it.oid) } }));
    res.setHeader("content-type", "application/vnd.git-lfs+json").end(JSON.stringify({ objects: answer }));
  }
  async function serve({ url, headers }, res, { body, bytes }) {
    if (headers.authorization !== LOGIN) return res.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    if (url.endsWith("/objects/batch")) return batch(res, JSON.parse(body));
    serveGit(url, bytes, res);
  }
  return { storage, git: await startOrigin(serve, { host: "git.test" }) };
}

const RECORDS = {
  basic: async () => ({ credential: { type: "basic", username: "x-access-token" }, secret: PASSWORD }),
  async "github-app"() {
    const api = await startOrigin((_req, res) => sendJson(res, { token: PASSWORD }, 201));
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const credential = { type: "github-app", appId: 1, installationId: 2, apiUrl: api.url, addresses: LOOPBACK };
    return { credential, secret: privateKey.export({ type: "pkcs1", format: "pem" }) };
  },
};

it.each(Object.keys(RECORDS))(
  "lets git push and clone with LFS on a %s record, which storage never sees",
  async (type) => {
    const { git, storage } = await startForge();
    const ownToken = { rule: () => storage.rule({ callerAuth: "keep" }) };
    const files = { "site/asset.bin": ASSET, ".gitconfig": "[user]\nname = Test\nemail = test@example.test\n" };
    const { sh, home } = await startAgent([git, ownToken], { ...(await RECORDS[type]()), files });
    const steps = `git lfs install; cd site; git init -b main; git lfs track '*.bin'; git add .; git commit -m one
    git remote add origin "$0"; git push origin main; git clone "$0" ../copy`;

    await sh("sh", "-ec", steps, `${git.url}/acme/site.git`);

    expect(readFileSync(join(home, "copy/asset.bin")).equals(ASSET)).toBe(true);
    expect(new Set(git.requests.map(({ headers }) => headers.authorization))).toEqual(new Set([LOGIN]));
    const stored = storage.requests.map(({ method, headers }) => [method, headers.authorization]);
    expect(stored).toEqual(["PUT", "GET"].map((method) => [method, SHORT_LIVED]));
  },
);
