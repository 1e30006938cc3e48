import { generateKeyPairSync } from "node:crypto";
import { jwtVerify } from "jose";
import { expect, it } from "vitest";
import { LOOPBACK, logWithout, proxyWith, sendJson } from "../support/credentials.ts";
import { startOrigin } from "../support/index.ts";

const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const secret = privateKey.export({ type: "pkcs1", format: "pem" });
const TOKEN = "ghs_installation0123456789";

it("gets one narrowed installation token, and sends it as Bearer to the API and as Basic to git", async () => {
  const echo = (req, res) => res.end(req.headers.authorization);
  const expires_at = new Date(Date.now() + 3_600_000).toISOString();
  const api = await startOrigin((req, res) =>
    req.method === "POST" ? sendJson(res, { token: TOKEN, expires_at }, 201) : echo(req, res),
  );
  const git = await startOrigin(echo, { host: "git.test" });
  const narrowed = { repositories: ["acme/site", "docs"], permissions: { contents: "read" } };
  const record = { type: "github-app", appId: 7, installationId: 42, apiUrl: `${api.url}/api/v3`, addresses: LOOPBACK };
  const proxy = await proxyWith({ ...record, ...narrowed }, [api, git], { secret });

  const paths = ["info/refs?service=git-upload-pack", "git-upload-pack", "info/lfs/objects/batch"];
  const urls = [`${api.url}/api/v3/repos/acme/site`, ...paths.map((path) => `${git.url}/acme/site.git/${path}`)];
  const answers = await Promise.all(urls.map((url) => proxy.request(url)));

  const [minted, ...used] = api.requests;
  expect(minted.url).toBe("/api/v3/app/installations/42/access_tokens");
  expect(JSON.parse(minted.body)).toEqual({ ...narrowed, repositories: ["site", "docs"] });
  const jwt = minted.headers.authorization.slice("Bearer ".length);
  const { payload } = await jwtVerify(jwt, publicKey, { issuer: "7", algorithms: ["RS256"] });
  expect(payload.exp - payload.iat).toBeLessThanOrEqual(600);
  const login = btoa(`x-access-token:${TOKEN}`);
  expect(used.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${TOKEN}`]);
  expect(git.requests.map(({ headers }) => headers.authorization)).toEqual(paths.map(() => `Basic ${login}`));
  for (const { text } of answers) expect(text).not.toMatch(new RegExp(`${TOKEN}|${login.slice(20, 40)}`));
  await logWithout(proxy, TOKEN, jwt);
});

it("sends nothing with a key that is not one, and says why", async () => {
  const api = await startOrigin();
  const proxy = await proxyWith({ type: "github-app", appId: 7, installationId: 42, apiUrl: api.url }, [api]);
  expect((await proxy.request(api.url)).code).toBe("credential_unavailable");
  expect(api.connections).toBe(0);
  expect(proxy.output).toContain("not an unencrypted private key");
});
