import { expect, it } from "vitest";
import { startProxy } from "../support/index.ts";
import { auditText, logged, startScriptedOrigin } from "../support/scripted.ts";

const KEY = "sk-live-7c1d9e42ab";
const api = await startScriptedOrigin();
const cdn = await startScriptedOrigin({ host: "cdn.test" });
const plain = await startScriptedOrigin({ host: "plain.test", protocol: "http" });
const stranger = await startScriptedOrigin({ host: "stranger.test" });
const redirects = { origins: [cdn.url, plain.url], addresses: ["127.0.0.1"], max: 3 };
const proxy = await startProxy({
  env: { KEY, CDN: "cdn-key-90be13" },
  rules: {
    limits: { keptBody: "1KiB" },
    credentials: {
      key: { type: "bearer", secret: { env: "KEY" } },
      query: { type: "query", name: "key", secret: { env: "KEY" } },
      cdn: { type: "bearer", secret: { env: "CDN" } },
    },
    rules: [
      api.rule({ paths: ["/a/**"], credential: "key", redirects }),
      api.rule({ paths: ["/query/**"], credential: "query", redirects }),
      api.rule({ paths: ["/own/**"], callerAuth: "keep", redirects }),
      api.rule({ paths: ["/post/**"], methods: ["POST"], redirects: {} }),
      api.rule({ paths: ["/narrow/**"], redirects: { origins: [cdn.url] } }),
      api.rule({ paths: ["/manual/**"], credential: "key" }),
      cdn.rule({ credential: "cdn" }),
      stranger.rule(),
    ],
    deny: [{ origin: [api.url, cdn.url], paths: ["/a/shut"] }],
  },
});

/** Has `origin` redirect each request whose path ends in /start. */
function redirect(origin, status, location, headers = {}) {
  origin.handle = (req, res) =>
    /\/start(\?|$)/.test(req.url) ? res.writeHead(status, { location, ...headers }).end("moved") : res.end("landed");
}
const logins = (origin) => origin.requests.map(({ headers }) => headers.authorization);

it("relays a redirect whole when the rule follows none", async () => {
  redirect(api, 302, `${cdn.url}/file`, { "x-linked-etag": "abc" });
  const { status, headers, text } = await proxy.request(`${api.url}/manual/start`);
  expect([status, headers.location, headers["x-linked-etag"], text]).toEqual([302, `${cdn.url}/file`, "abc", "moved"]);
  expect([api.lines(), cdn.lines()]).toEqual([["GET /manual/start"], []]);
});

it("follows on the same origin with the credential, and with a cookie that the redirect set", async () => {
  redirect(api, 302, "end?x=1#part", { "set-cookie": "step=1; Path=/a/jar" });
  expect((await proxy.request(`${api.url}/a/jar/start`)).text).toBe("landed");
  expect(api.lines()).toEqual(["GET /a/jar/start", "GET /a/jar/end?x=1"]);
  expect(logins(api)).toEqual([`Bearer ${KEY}`, `Bearer ${KEY}`]);
  expect(api.requests.map(({ headers }) => headers.cookie)).toEqual([undefined, "step=1"]);
});

it("sends a query credential once, though the redirect repeats it", async () => {
  redirect(api, 301, `/query/end?key=${KEY}&x=1`);
  await proxy.request(`${api.url}/query/start`);
  expect(api.lines()).toEqual([`GET /query/start?key=${KEY}`, `GET /query/end?x=1&key=${KEY}`]);
});

it.each(["a", "own"])("takes no login from /%s to a listed origin, nor that origin's own", async (rule) => {
  redirect(api, 302, `${cdn.url}/file?X-Amz-Signature=presigned`);
  const headers = { authorization: "mine", cookie: "a=1", "x-account": "mine", range: "bytes=0-" };
  expect((await proxy.request(`${api.url}/${rule}/start?signed`, { headers })).text).toBe("ok");
  expect(cdn.lines()).toEqual(["GET /file?X-Amz-Signature=presigned"]);
  expect(Object.keys(cdn.requests[0].headers)).toEqual(["host", "connection", "range"]);
  const { hops } = await logged(proxy, `/${rule}/start?signed`);
  expect(hops).toMatchObject([{ cause: "redirect", credential: null, address: "127.0.0.1", status: 200 }]);
  expect(auditText(proxy)).not.toContain("presigned");
});

it("regains neither credential nor cookies on coming back, and keeps no cookie from the way", async () => {
  redirect(api, 302, `${cdn.url}/start`, { "set-cookie": "home=1; Path=/a/back" });
  redirect(cdn, 302, `${api.url}/a/back/end`, { "set-cookie": "away=1; Path=/" });
  for (const _ of [1, 2]) await proxy.request(`${api.url}/a/back/start`);
  expect(logins(api)).toEqual([`Bearer ${KEY}`, undefined, `Bearer ${KEY}`, undefined]);
  expect(api.requests.map(({ headers }) => headers.cookie)).toEqual([undefined, undefined, "home=1", undefined]);
  expect(cdn.requests.map(({ headers }) => headers.cookie)).toEqual([undefined, undefined]);
});

it.each([
  ["to an origin that only another rule allows", `${stranger.url}/`],
  ["from https to http", `${plain.url}/`],
  ["out of the rule's paths", "/manual/end"],
  ["to a denied path", "/a/shut"],
  ["to a denied path on a listed origin", `${cdn.url}/a/shut`],
  ["with the secret in Location", `${cdn.url}/?k=${KEY}`],
  ["with the secret in base64", `${cdn.url}/${btoa(KEY)}`],
  ["with the secret split by a tab, which URLs drop", `${cdn.url}/${KEY.slice(0, 9)}\t${KEY.slice(9)}`],
  ["with a login in Location", `https://me:pw@${cdn.authority}/`],
  ["to another scheme", "ftp://cdn.test/"],
  ["to two places", ["/a/one", "/a/two"]],
])("refuses a redirect %s", async (_, location) => {
  redirect(api, 302, location);
  const answer = await proxy.request(`${api.url}/a/start`);
  expect([answer.status, answer.code]).toEqual([403, "redirect_denied"]);
  expect(answer.text + answer.rawHeaders).not.toContain(KEY);
  expect([api, cdn, plain, stranger].flatMap((origin) => origin.lines())).toEqual(["GET /a/start"]);
});

it("refuses a hop whose method the rule does not list", async () => {
  redirect(api, 303, "/post/end");
  expect((await proxy.request(`${api.url}/post/start`, { method: "POST" })).code).toBe("redirect_denied");
  expect(api.lines()).toEqual(["POST /post/start"]);
});

it("does not lend the rule's addresses to a listed origin", async () => {
  redirect(api, 302, cdn.url);
  expect([(await proxy.request(`${api.url}/narrow/start`)).code, cdn.lines()]).toEqual(["address_denied", []]);
});

it("stops at max", async () => {
  redirect(api, 302, "/a/start");
  expect([(await proxy.request(`${api.url}/a/start`)).code, api.requests.length]).toEqual(["redirect_denied", 4]);
});

it.each([
  [301, "POST", "GET"],
  [302, "POST", "GET"],
  [303, "POST", "GET"],
  [303, "PUT", "GET"],
  [303, "GET", "GET"],
  [302, "PUT", "PUT"],
  [307, "POST", "POST"],
  [308, "PATCH", "PATCH"],
])("continues a %i after %s as %s", async (status, method, next) => {
  redirect(api, status, "/a/end");
  const headers = { "content-type": "text/plain", "content-length": 4 };
  await proxy.request(`${api.url}/a/start`, { method, headers, body: "data" });
  expect(api.requests.map((seen) => [seen.method, seen.body, seen.headers["content-type"]])).toEqual([
    [method, "data", "text/plain"],
    next === "GET" ? [next, "", undefined] : [next, "data", "text/plain"],
  ]);
});

it("keeps HEAD through a 303", async () => {
  redirect(api, 303, "/a/end");
  await proxy.request(`${api.url}/a/start`, { method: "HEAD" });
  expect(api.lines()).toEqual(["HEAD /a/start", "HEAD /a/end"]);
});

it.each([{}, { "transfer-encoding": "chunked" }])("hands back a 307 whose body was not kept (%o)", async (headers) => {
  redirect(api, 307, "/a/end");
  const answer = await proxy.request(`${api.url}/a/start`, { method: "POST", headers, body: "x".repeat(1025) });
  expect([answer.status, answer.headers.location, api.lines()]).toEqual([307, "/a/end", ["POST /a/start"]]);
});

it("decides each hop of this log the same way again", async () => {
  redirect(api, 302, cdn.url);
  await proxy.request(`${api.url}/a/start?last`);
  await logged(proxy, "?last");
  expect((await proxy.cli("audit", "replay")).stdout).toMatch(/ [1-9]\d* same, 0 different/);
});
