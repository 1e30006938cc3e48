import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { startProxy, talk } from "../support/index.ts";
import { auditText, head, logged, REFUSAL_END, startScriptedOrigin } from "../support/scripted.ts";

const KEY = "sk-live-7c1d9e42ab";
const MAPS = "maps/key+5e80 c3";
const api = await startScriptedOrigin();
const other = await startScriptedOrigin({ host: "other.test" });
const unnamed = await startScriptedOrigin({ host: "unnamed.test", named: false });
const touch = [process.execPath, "-e", "fs.writeFileSync('ran', ''); console.log('from-a-command')"];
const proxy = await startProxy({
  env: { KEY, MAPS },
  rules: {
    credentials: {
      key: { type: "bearer", secret: { env: "KEY" } },
      tenant: { type: "header", name: "X-Tenant-Pass", secret: { env: "KEY" } },
      maps: { type: "query", name: "key", secret: { env: "MAPS" } },
      lazy: { type: "bearer", secret: { command: touch } },
    },
    rules: [
      api.rule({ paths: ["/read/**"], methods: ["GET", "POST"], credential: "key" }),
      api.rule({ paths: ["/dav/**"], credential: "key" }),
      api.rule({ paths: ["/tenant/**"], credential: "tenant" }),
      api.rule({ paths: ["/maps/**"], credential: "maps" }),
      api.rule({ paths: ["/own/**"], callerAuth: "keep" }),
      other.rule(),
      unnamed.rule({ paths: ["/open/**"], methods: ["GET"], credential: "lazy" }),
    ],
    deny: [
      { origin: api.url, paths: ["/read/private/**"] },
      { origin: unnamed.url, paths: ["/open/shut"] },
    ],
  },
});
proxy.dns.answers["unnamed.test"] = "127.0.0.1";
const HOST = `Host: ${api.authority}`;
const inTunnel = async (bytes, end, options = {}) => talk(await proxy.client().tunnel(api.url, options), bytes, end);
const namesOf = ({ rawHeaders }) => rawHeaders.filter((_, i) => i % 2 === 0).map((name) => name.toLowerCase());

describe("no rule, no traffic", () => {
  it("makes no lookup, no connection and no read of a secret until a request is allowed", async () => {
    const refused = await Promise.all([
      proxy.request(`https://unknown.test:${unnamed.port}/`),
      proxy.request(`${unnamed.url}/closed`),
      proxy.request(`${unnamed.url}/open/a`, { method: "POST", body: "x" }),
      proxy.request(`http://${unnamed.authority}/open/a`),
      proxy.request(`${unnamed.url}/open/shut`),
      proxy.request(`${unnamed.url}/open/a`, { headers: { "postern-credential": "key" } }),
    ]);
    expect(refused.map(({ code }) => code)).toEqual(["no_rule", "no_rule", "no_rule", "no_rule", "denied", "denied"]);
    const traces = () => [proxy.dns.queries.length, unnamed.connections, existsSync(join(proxy.folder, "ran"))];
    expect(traces()).toEqual([0, 0, false]);
    await proxy.request(`${unnamed.url}/open/a`);
    expect(traces()).toEqual([2, 1, true]);
  });
});

describe("the caller's credentials stop here", () => {
  it.each([
    "Authorization",
    "COOKIE",
    "Proxy-Authorization",
    "x-api-key",
    "X_API_KEY",
    "X.Api.Key",
    "api-key",
    "apikey",
    "x-goog-api-key",
    "PRIVATE-TOKEN",
    "x-amz-security-token",
    "x-amz-s3session-token",
    "Ocp-Apim-Subscription-Key",
    "X-RapidAPI-Key",
    "X-GitHub-Token",
    "X-Registry-Auth",
    "Circle-Token",
  ])("removes every copy of %s, with a credential or without", async (name) => {
    const headers = { [name]: ["mine-1", "mine-2"] };
    await proxy.request(`${api.url}/read/a`, { headers });
    await proxy.request(other.url, { headers });
    expect(api.requests.map((seen) => seen.headers.authorization)).toEqual([`Bearer ${KEY}`]);
    expect(other.lines()).toEqual(["GET /"]);
    expect([...api.requests, ...other.requests].flatMap((seen) => seen.rawHeaders).join()).not.toContain("mine");
  });

  it("sends no trailer", async () => {
    const body = "2\r\nhi\r\n0\r\nAuthorization: mine\r\nX-Api-Key: mine\r\n\r\n";
    await inTunnel(head("POST /read/a", HOST, "Transfer-Encoding: chunked") + body, /ok$/);
    expect(api.requests.map((seen) => [seen.body, seen.trailers])).toEqual([["hi", {}]]);
  });

  it("replaces the header that the record writes, in every spelling", async () => {
    await proxy.request(`${api.url}/tenant/a`, { headers: { "x-tenant-pass": ["a", "b"], X_Tenant_Pass: "c" } });
    expect(api.requests.map(namesOf)).toEqual([["host", "connection", "x-tenant-pass"]]);
    expect(api.requests[0].headers["x-tenant-pass"]).toBe(KEY);
  });

  it("replaces the parameter that the record writes, and leaves the others as they were", async () => {
    await proxy.request(`${api.url}/maps/a?z=a+b%20c&key=1&%6Bey=2&a=[1]&KEY=3&monkey=4`);
    expect(api.lines()).toEqual([`GET /maps/a?z=a+b%20c&a=[1]&monkey=4&key=${encodeURIComponent(MAPS)}`]);
  });

  it("lets the caller's own login and cookies through under callerAuth, but never its token for Postern", async () => {
    api.handle = (_req, res) => res.setHeader("set-cookie", "a=1").end();
    const headers = { authorization: "Bearer mine", cookie: "b=2", "x-api-key": "mine" };
    const answer = await proxy.request(`${api.url}/own/a`, { headers, via: "absolute" });
    expect(answer.headers["set-cookie"]).toEqual(["a=1"]);
    expect(api.requests).toMatchObject([{ headers }]);
    expect(namesOf(api.requests[0])).not.toContain("proxy-authorization");
  });
});

describe("a secret goes to its rule's origin and nowhere else", () => {
  it("is in no refusal, log or output when the origin fails", async () => {
    api.handle = (req) => req.socket.end(`HTTP/1.1 nonsense ${req.url} ${req.headers.authorization}\r\n\r\n`);
    const answers = [await proxy.request(`${api.url}/read/a`), await proxy.request(`${api.url}/maps/a`)];
    expect(answers.map(({ code }) => code)).toEqual(["upstream_failed", "upstream_failed"]);
    expect(api.requests).toHaveLength(2);
    await logged(proxy, answers[1].json().id);
    const shown = [proxy.output, auditText(proxy), ...answers.map(({ text, rawHeaders }) => text + rawHeaders)].join();
    for (const secret of [KEY, MAPS, encodeURIComponent(MAPS)]) expect(shown).not.toContain(secret);
  });

  it("is redacted wherever an agent writes it, with tokens and secret-looking values", async () => {
    const token = proxy.token();
    const path = `/${KEY}?a=${btoa(KEY)}&t=${token}&X-Amz-Signature=hush1&page=2`;
    await proxy.request(other.url + path, { method: "POST", body: "x", headers: { "content-type": KEY } });
    await proxy.request(`${api.url}/read/a`, { headers: { "postern-credential": KEY } });
    await proxy.request(`${api.url}/read/a#access_token=hush2`);
    const login = `Proxy-Authorization: ${proxy.client().authorization}`;
    for (const line of [`GET https://me:hush3@${api.authority}/`, `CONNECT me:hush4@${api.authority}`]) {
      expect(await talk(await proxy.client().socket(), head(line, login), REFUSAL_END)).toContain("bad_request");
    }
    const { url } = await logged(proxy, "&page=2");
    expect(url).toMatch(/\/\[masked:18:\w+\]\?a=\[masked.*&X-Amz-Signature=\[masked:5:\w+\]&page=2$/);
    expect(auditText(proxy).match(new RegExp(`${KEY}|${btoa(KEY)}|${token}|hush\\d`, "g"))).toBeNull();
    expect([api.lines(), other.lines()]).toEqual([[], [`POST ${path}`]]);
  });
});

describe("what was judged is what is sent", () => {
  it.each([
    ["Host names another origin", head("GET /read/a", `Host: ${other.authority}`), {}],
    ["Host names another port", head("GET /read/a", `Host: api.test:${other.port}`), {}],
    ["the URL names another origin", head(`GET ${other.url}/`, `Host: ${other.authority}`), {}],
    ["the URL names another scheme", head(`GET http://${api.authority}/read/a`, HOST), {}],
    ["TLS names another host", head("GET /read/a", HOST), { servername: "other.test", checkServerIdentity() {} }],
  ])("refuses a request in a tunnel when %s", async (_, bytes, options) => {
    expect(await inTunnel(bytes, REFUSAL_END, options)).toMatch(/^HTTP\/1.1 421 .*authority_mismatch/s);
    expect([...api.requests, ...other.requests]).toEqual([]);
  });

  it("refuses an absolute URL whose Host differs", async () => {
    const answer = await proxy.request(`${api.url}/read/a`, { via: "absolute", headers: { host: other.authority } });
    expect([answer.code, api.lines(), other.lines()]).toEqual(["authority_mismatch", [], []]);
  });

  it("gives the origin one name for itself, however the agent spelt it", async () => {
    api.handle = (req, res) => res.end(req.socket.servername);
    const answer = await proxy.request(`https://API.Test.:${api.port}/read/a`, { via: "absolute" });
    expect([answer.text, ...api.requests.map((seen) => seen.headers.host)]).toEqual(["api.test", api.authority]);
  });

  it.each([
    ["/read/../dav/a", "bad_request"],
    ["/read/%2e%2E/dav/a", "bad_request"],
    ["/maps/a?b#", "bad_request"],
    ["/read/PRIVATE/a", "denied"],
    ["/read//%70rivate;x/a", "denied"],
    ["/read/a?_method=DELETE", "no_rule"],
  ])("refuses %s with %s", async (path, code) => {
    expect([(await proxy.request(api.url + path)).code, api.lines()]).toEqual([code, []]);
  });

  it.each(["X-HTTP-Method-Override", "x_http_method", "X-Method-Override"])(
    "lets no other method in by %s",
    async (name) => {
      await proxy.request(`${api.url}/read/a`, { method: "POST", headers: { [name]: "DELETE" } });
      expect(api.requests.flatMap((seen) => seen.rawHeaders)).not.toContain("DELETE");
    },
  );

  it("lets no other method in by an override spelt with dots, as PHP reads it", async () => {
    await proxy.request(`${api.url}/read/a`, { method: "POST", headers: { "X.HTTP.Method.Override": "DELETE" } });
    expect(api.requests.flatMap((seen) => seen.rawHeaders)).not.toContain("DELETE");
  });

  it("removes headers that reroute a request, and its own", async () => {
    const names = ["X-Original-URL", "X_Rewrite_URL", "X-Forwarded-Host", "Forwarded", "X-Matched-Path", "Postern-X"];
    await proxy.request(`${api.url}/read/a`, { headers: Object.fromEntries(names.map((name) => [name, "/admin"])) });
    expect(api.requests.map(namesOf)).toEqual([["host", "connection", "authorization"]]);
  });

  it("lets Connection remove the caller's headers, but none of Postern's", async () => {
    const headers = { connection: "authorization, host, content-length, x-hop", "x-hop": "1" };
    await proxy.request(`${api.url}/read/a`, { method: "POST", headers, body: "abc" });
    expect(api.requests.map(namesOf)).toEqual([["host", "connection", "authorization", "content-length"]]);
    expect(api.requests[0]).toMatchObject({ body: "abc", headers: { authorization: `Bearer ${KEY}` } });
  });

  it.each([
    ["MOVE", {}],
    ["POST", { "x-http-method-override": "MOVE" }],
  ])("judges the Destination of a %s that moves", async (method, headers) => {
    const move = (destination) => proxy.request(`${api.url}/dav/a`, { method, headers: { ...headers, destination } });
    expect([(await move("/read/private/a")).code, (await move(`${other.url}/a`)).code]).toEqual(["denied", "denied"]);
    await move(`${api.url}/dav/b`);
    expect(api.requests.map((seen) => seen.headers.destination)).toEqual([`${api.url}/dav/b`]);
  });

  it("always refuses TRACE", async () => {
    expect([(await proxy.request(other.url, { method: "TRACE" })).code, other.lines()]).toEqual(["denied", []]);
  });
});

describe("no record, no request", () => {
  it("has a request in the log when the origin first sees it", async () => {
    api.handle = (req, res) => res.end(String(auditText(proxy).includes(req.url)));
    expect((await proxy.request(`${api.url}/read/first-sight`)).text).toBe("true");
  });

  it("records who asked, what was decided and what left", async () => {
    const headers = { "content-type": "text/plain", cookie: "a=1" };
    await proxy.request(`${api.url}/read/whole`, { method: "POST", headers, body: "abc" });
    const sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    expect(await logged(proxy, "/read/whole")).toMatchObject({
      ...{ agent: "default", session: "test", client: "127.0.0.1", method: "POST", verdict: "allow" },
      ...{ credential: "key", stripped: ["cookie"], body: { type: "text/plain", size: 3, sha256 } },
      ...{ sent: true, address: "127.0.0.1", protocol: "http/1.1", status: 200, bytesUp: 3, bytesDown: 2 },
    });
  });
});

describe("deciding is pure", () => {
  it("gives the proxy's verdict in explain and in a replay of its log, with no traffic", async () => {
    const urls = [`${api.url}/read/pure`, `${api.url}/read/private/pure`, `${api.url}/pure`];
    for (const url of urls) await proxy.request(url);
    await logged(proxy, urls[2]);
    const live = (await proxy.exchanges()).filter(({ url }) => urls.includes(url));
    const explained = await Promise.all(urls.map((url) => proxy.cli("explain", "GET", url, "--json")));
    const ruling = ({ verdict, code, rule, credential }) => [verdict, code, rule, credential];
    expect(explained.map(({ stdout }) => ruling(JSON.parse(stdout)))).toEqual(live.map(ruling));
    const { stdout } = await proxy.cli("audit", "replay");
    expect(stdout).toMatch(/ [1-9]\d* same, 0 different/);
    expect(api.lines()).toEqual(["GET /read/pure"]);
  });
});
