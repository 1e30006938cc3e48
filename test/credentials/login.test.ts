import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { CookieJar } from "tough-cookie";
import { beforeAll, expect, it, vi } from "vitest";
import { LOOPBACK, logWithout, PASSWORD, proxyWith } from "../support/credentials.ts";
import { cleanUp, launch, MAIN, startOrigin, until } from "../support/index.ts";

const DEVICE = "urn:ietf:params:oauth:grant-type:device_code";
const grants = [];
let provider = null;
let api = null;
let record = null;

beforeAll(async () => {
  // The provider remarks on each development default that it uses.
  for (const level of ["info", "warn"]) vi.spyOn(console, level).mockImplementation(() => {});
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close().closeAllConnections());
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const person = {
    client_id: "cli",
    application_type: "native",
    token_endpoint_auth_method: "none",
    redirect_uris: ["http://127.0.0.1/callback"],
    grant_types: ["authorization_code", "refresh_token", DEVICE],
  };
  const service = {
    client_id: "my:service",
    client_secret: `${PASSWORD} +%`,
    grant_types: ["client_credentials"],
    response_types: [],
  };
  provider = new Provider(issuer, {
    clients: [person, service],
    features: { clientCredentials: { enabled: true }, deviceFlow: { enabled: true } },
    cookies: { keys: ["test"] },
    rotateRefreshToken: true,
  });
  provider.on("grant.success", ({ oidc }) => grants.push(oidc.params.grant_type));
  server.on("request", provider.callback());

  // It answers with whose token it was given. `/once` then revokes that token.
  api = await startOrigin(async ({ url, headers }, res) => {
    const value = headers.authorization.slice("Bearer ".length);
    const token = (await provider.AccessToken.find(value)) ?? (await provider.ClientCredentials.find(value));
    if (url === "/once") await token?.destroy();
    res.writeHead(token ? 200 : 401).end(token?.accountId ?? token?.clientId);
  });
  const scopes = ["openid", "offline_access"];
  record = {
    type: "oauth2",
    grant: "refresh_token",
    issuer,
    clientId: "cli",
    scopes,
    secret: { vault: "grant" },
    addresses: LOOPBACK,
  };
});

/** Follows redirects and submits each page's form, as `login`. */
async function browse(start, fields) {
  const jar = new CookieJar();
  let [url, body] = [start, undefined];
  for (let step = 0; step < 20; step++) {
    const headers = { cookie: await jar.getCookieString(url) };
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) await jar.setCookie(cookie, url);
    const page = await response.text();
    const location = response.headers.get("location");
    const action = /<form[^>]* action="([^"]+)"/.exec(page)?.[1];
    if (!location && !action) return;
    const hidden = [...page.matchAll(/type="hidden" name="(\w+)" value="([^"]*)"/g)].map(([, ...pair]) => pair);
    body = location ? undefined : new URLSearchParams({ password: "any", ...fields, ...Object.fromEntries(hidden) });
    url = new URL(location ?? action, url).href;
  }
  throw new Error("the login went round in circles");
}

async function startLogin(proxy, ...flags) {
  const child = launch(process.execPath, [MAIN, "login", "key", ...flags], { env: proxy.env });
  const login = { output: "", status: once(child, "close").then(([status]) => status) };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      login.output += chunk;
    });
  }
  await until(() => /http:\S+\n|error/.test(login.output));
  return Object.assign(login, { page: /http:\S+/.exec(login.output)?.[0] });
}

const whoAmI = async (proxy, path = "/") => (await proxy.request(api.url + path)).text;

it("gets a token with client credentials", async () => {
  const service = { type: "oauth2", issuer: record.issuer, clientId: "my:service", addresses: LOOPBACK };
  expect(await whoAmI(await proxyWith(service, [api], { secret: `${PASSWORD} +%` }))).toBe("my:service");
});

it("logs in with PKCE, follows rotation through a crash, and takes up a later login by device", async () => {
  grants.length = 0;
  const proxy = await proxyWith(record, [api]);
  expect((await proxy.request(api.url)).code).toBe("credential_unavailable");

  const login = await startLogin(proxy);
  const back = new URL(login.page).searchParams.get("redirect_uri");
  expect((await fetch(`${back}?code=other&state=other`)).status).toBe(404);
  await browse(login.page, { login: "ada" });
  expect(await login.status, login.output).toBe(0);
  await proxy.reload();
  expect(await whoAmI(proxy, "/once")).toBe("ada");
  // The provider would revoke the grant if it saw the first refresh token again.
  await proxy.restart("SIGKILL");
  expect(await whoAmI(proxy)).toBe("ada");
  expect(grants).toEqual(["authorization_code", "refresh_token", "refresh_token"]);

  const device = await startLogin(proxy, "--device");
  await browse(device.page, { login: "grace", user_code: /the code (\S+)/.exec(device.output)[1] });
  expect(await device.status, device.output).toBe(0);
  await until(async () => (await whoAmI(proxy)) === "grace");

  const calls = (await logWithout(proxy)).filter(({ parent }) => parent === "login");
  expect(calls.filter(({ url, status }) => url.endsWith("/token") && status === 200)).toHaveLength(2);
  expect((await proxy.cli("audit", "verify")).status).toBe(0);
});

it("stores nothing when the person declines or another issuer answers, and names a wrong credential", async () => {
  const proxy = await proxyWith(record, [api]);
  const answers = { "error=access_denied": "access_denied", "code=c&iss=https://other.test": "issuer" };
  for (const [answer, reason] of Object.entries(answers)) {
    const login = await startLogin(proxy);
    const asked = new URL(login.page).searchParams;
    await fetch(`${asked.get("redirect_uri")}?${answer}&state=${asked.get("state")}`);
    expect([await login.status, login.output]).toEqual([1, expect.stringContaining(reason)]);
  }
  expect(await proxy.stdoutOf("secret", "list")).toBe("");
  expect(await proxy.cli("login", "kye")).toMatchObject({ status: 2, stderr: expect.stringContaining('"key"') });
});
