import { generateKeyPairSync } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { jwtVerify } from "jose";
import { beforeAll, describe, expect, it } from "vitest";
import { LOOPBACK, logWithout, PASSWORD, proxyWith, rulesWith, sendJson } from "../support/credentials.ts";
import { certificateFor, startOrigin, startProxy } from "../support/index.ts";

const formOf = ({ body }) => Object.fromEntries(new URLSearchParams(body));
const bearers = ({ requests }) =>
  requests.map(({ headers }) => headers.authorization?.replace("Bearer access-token-", ""));

/** An API that echoes its token, and an endpoint that numbers those that it gives. `more(n)` adds to an answer. */
async function startServices(more = () => ({})) {
  const revoked = new Set();
  const api = await startOrigin(({ url, headers }, res) => {
    res.writeHead(url === "/never" || revoked.has(headers.authorization) ? 401 : 200).end(headers.authorization);
  });
  const auth = await startOrigin(
    async (_req, res) => {
      const n = auth.requests.length;
      sendJson(res, { access_token: `access-token-${n}`, token_type: "Bearer", expires_in: 3600, ...(await more(n)) });
    },
    { host: "auth.test" },
  );
  const record = { type: "oauth2", tokenUrl: `${auth.url}/token`, clientId: "my-app", addresses: LOOPBACK };
  return { api, auth, record, revoke: (n) => revoked.add(`Bearer access-token-${n}`) };
}

/** A second process on the same rules and state. */
async function twinOf(proxy) {
  const twin = Object.create(proxy);
  await twin.start();
  return twin;
}

describe("an access token", () => {
  it("is fetched once for fifty requests in two processes, again once it has expired, and masked in both", async () => {
    const { api, auth, record } = await startServices((n) => (n === 1 ? { expires_in: 0.2 } : {}));
    const proxy = await proxyWith({ ...record, scopes: ["a", "b"], audience: "api" }, [api]);
    const both = [proxy, await twinOf(proxy)];
    await proxy.request(api.url);
    await sleep(250);
    const answers = await Promise.all(Array.from({ length: 50 }, (_, i) => both[i % 2].request(api.url)));

    expect(bearers(api)).toEqual(["1", ...Array(50).fill("2")]);
    expect(auth.requests.map(formOf)).toEqual(
      Array(2).fill({ grant_type: "client_credentials", scope: "a b", audience: "api" }),
    );
    expect(auth.requests[0].headers.authorization).toBe(`Basic ${btoa(`my-app:${PASSWORD}`)}`);
    expect(answers.map(({ text }) => text).join()).not.toContain("access-token");
    const [request, call] = await logWithout(proxy, PASSWORD, "access-token");
    expect(call).toMatchObject({ parent: request.id, url: record.tokenUrl, credential: "key", status: 200 });
  });

  it("is renewed ahead of expiry, and kept in use if that fails", async () => {
    const { api, auth, record } = await startServices((n) => (n === 1 ? { expires_in: 4 } : { error: "server_error" }));
    const proxy = await proxyWith(record, [api]);
    await proxy.request(api.url);
    await sleep(3000);
    expect((await proxy.request(api.url)).status).toBe(200);
    expect([auth.requests.length, ...bearers(api)]).toEqual([2, "1", "1"]);
  });

  it("is replaced after a 401, for one retry, and only where the body is at hand", async () => {
    const { api, auth, record, revoke } = await startServices();
    const proxy = await proxyWith(record, [api]);
    const post = async (path, body) => (await proxy.request(api.url + path, { method: "POST", body })).status;
    revoke(1);
    expect(await post("/", "text")).toBe(200);
    expect(api.requests.map(({ body }) => body)).toEqual(["text", "text"]);
    await sleep(1000);
    expect(await post("/never", "text")).toBe(401);
    await sleep(1000);
    revoke(3);
    expect(await post("/", Buffer.alloc(2 << 20))).toBe(401);
    expect(await post("/", Buffer.alloc(2 << 20))).toBe(200);
    expect([auth.requests.length, ...bearers(api)]).toEqual([4, "1", "2", "2", "3", "3", "4"]);
  });
});

it("keeps a rotated refresh token through kill -9 and an edit, until the secret itself changes", async () => {
  const { api, auth, record } = await startServices((n) => ({
    refresh_token: `refresh-token-${n}`,
    expires_in: 0.001,
  }));
  const refreshing = { ...record, grant: "refresh_token" };
  const proxy = await proxyWith(refreshing, [api]);
  const killed = new Promise((resolve) => api.server.once("request", () => resolve(proxy.kill("SIGKILL"))));
  await proxy.request(api.url).catch(() => {});
  await killed;
  await proxy.start();
  await proxy.request(api.url);
  await proxy.reload(rulesWith({ ...refreshing, cookies: false }, [api]));
  await proxy.request(api.url);
  await proxy.request(api.url);
  proxy.write({ secret: "a-new-login" });
  await proxy.reload();
  await proxy.request(api.url);

  const sent = auth.requests.map((seen) => formOf(seen).refresh_token);
  expect(sent).toEqual([PASSWORD, "refresh-token-1", "refresh-token-2", "refresh-token-3", "a-new-login"]);
  expect(api.requests[3].connection, "a refresh keeps the pool").toBe(api.requests[2].connection);
  await logWithout(proxy, PASSWORD, "refresh-token-");
});

it("signs a JWT for a service account's key file, and for a plain key", async () => {
  const { api, auth, record } = await startServices();
  const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const pem = privateKey.export({ type: "pkcs8", format: "pem" });
  const file = { private_key: pem, private_key_id: "k1", client_email: "bot@example.test", token_uri: record.tokenUrl };
  const grant = { type: "oauth2", grant: "jwt_bearer", scopes: "read", addresses: LOOPBACK };
  const proxy = await proxyWith(grant, [api], { secret: JSON.stringify(file, null, 2) });
  await proxy.request(api.url);
  proxy.write({ secret: pem });
  await proxy.reload(rulesWith({ ...record, ...grant }, [api]));
  await proxy.request(api.url);

  const forms = auth.requests.map(formOf);
  const [account, plain] = await Promise.all(
    forms.map(({ assertion }) => jwtVerify(assertion, publicKey, { audience: record.tokenUrl })),
  );
  expect(forms[0].grant_type).toBe("urn:ietf:params:oauth:grant-type:jwt-bearer");
  expect(account).toMatchObject({ payload: { iss: file.client_email, scope: "read" }, protectedHeader: { kid: "k1" } });
  expect(account.payload.sub).toBeUndefined();
  expect([plain.payload.iss, plain.payload.sub, forms[1].scope]).toEqual(["my-app", "my-app", "read"]);
  expect(bearers(api)).toEqual(["1", "2"]);
});

describe("discovery and token calls", () => {
  const SERVER = "/.well-known/oauth-authorization-server";
  const RESOURCE = "/.well-known/oauth-protected-resource";
  let api = null;
  let auth = null;
  let others = null;
  let proxy = null;
  let records = null;

  beforeAll(async () => {
    api = await startOrigin();
    const pages = {};
    const serve = (req, res) => (pages[req.url] ? pages[req.url](res, req) : res.writeHead(404).end());
    auth = await startOrigin(serve, { host: "auth.test" });
    others = {
      unadmitted: await startOrigin(serve, { host: "inside.test", address: "127.0.0.2" }),
      untrusted: await startOrigin(serve, {
        host: "bad.test",
        options: certificateFor("bad.test", { untrusted: true }),
      }),
      plain: await startOrigin(serve, { host: "plain.test", protocol: "http" }),
    };
    const at = (name) => `${auth.url}/${name}`;
    const metadata = (name, more) => (res) => sendJson(res, { issuer: at(name), token_endpoint: at("token"), ...more });
    Object.assign(pages, {
      "/token": (res) => sendJson(res, { access_token: "access-token-1" }),
      "/echo": (res, req) => sendJson(res, { error: PASSWORD, error_description: req.headers.authorization }, 400),
      "/garbled": (res) => res.end(`${PASSWORD} {`),
      "/moved": (res) => res.writeHead(307, { location: at("token") }).end(),
      [`${RESOURCE}/good`]: (res) => sendJson(res, { resource: at("good"), authorization_servers: [at("good")] }),
      [`${RESOURCE}/other`]: (res) => sendJson(res, { resource: at("good"), authorization_servers: [at("good")] }),
      [`${SERVER}/good`]: metadata("good", { token_endpoint_auth_methods_supported: ["client_secret_post"] }),
      "/oidc/.well-known/openid-configuration": metadata("oidc"),
      [`${SERVER}/other`]: metadata("good"),
      [`${SERVER}/inside`]: metadata("inside", { token_endpoint: `${others.unadmitted.url}/token` }),
      [`${SERVER}/refusing`]: (res) => res.writeHead(403).end(),
      "/refusing/.well-known/openid-configuration": metadata("refusing"),
    });
    records = {
      resource: { resource: at("good") },
      oidc: { issuer: at("oidc") },
      loopback: { tokenUrl: `${others.plain.url}/token` },
      otherResource: { resource: at("other") },
      otherIssuer: { issuer: at("other") },
      inside: { issuer: at("inside") },
      refusing: { issuer: at("refusing") },
      untrusted: { issuer: others.untrusted.url },
      plain: { tokenUrl: `${others.plain.url}/token`, addresses: undefined },
      ...Object.fromEntries(["echo", "garbled", "moved"].map((name) => [name, { tokenUrl: at(name) }])),
    };
    const base = { type: "oauth2", clientId: "my-app", secret: { env: "SECRET" }, addresses: LOOPBACK };
    const credentials = Object.fromEntries(Object.entries(records).map(([name, keys]) => [name, { ...base, ...keys }]));
    proxy = await startProxy({
      rules: { credentials, rules: [api.rule({ credential: Object.keys(records) })] },
      env: { SECRET: PASSWORD },
    });
  });

  /** The agent's answer, and the paths that the authorization server was asked for meanwhile. */
  async function attempt(name) {
    auth.requests.length = api.requests.length = 0;
    const answer = await proxy.request(api.url, { headers: { "postern-credential": name } });
    return { ...answer, asked: auth.requests.map(({ url }) => url) };
  }

  it("go from a resource to its issuer to its token endpoint", async () => {
    expect((await attempt("resource")).asked).toEqual([`${RESOURCE}/good`, `${SERVER}/good`, "/token"]);
    expect(formOf(auth.requests[2])).toMatchObject({ client_secret: PASSWORD, resource: records.resource.resource });
    expect(bearers(api)).toEqual(["1"]);
  });

  it("try OpenID's metadata after a 404, and plain HTTP to a named loopback address", async () => {
    expect((await attempt("oidc")).asked).toEqual([
      `${SERVER}/oidc`,
      "/oidc/.well-known/openid-configuration",
      "/token",
    ]);
    expect((await attempt("loopback")).status).toBe(200);
  });

  it.each([
    ["otherResource", `${RESOURCE}/other`],
    ["otherIssuer", `${SERVER}/other`],
    ["inside", `${SERVER}/inside`],
    ["refusing", `${SERVER}/refusing`],
    ["echo", "/echo"],
    ["garbled", "/garbled"],
    ["moved", "/moved"],
    ["untrusted"],
    ["plain"],
  ])("stop at the first fault: %s", async (name, ...asked) => {
    const answer = await attempt(name);
    expect([answer.code, answer.asked, api.requests]).toEqual(["credential_unavailable", asked, []]);
    expect(answer.text).not.toContain(PASSWORD);
  });

  it("never reached what the record does not admit, and logged no secret", async () => {
    expect([others.unadmitted.connections, others.untrusted.connections, others.plain.connections]).toEqual([0, 1, 1]);
    await logWithout(proxy, PASSWORD, btoa(`my-app:${PASSWORD}`));
  });
});
