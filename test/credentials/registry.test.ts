import { expect, it } from "vitest";
import { LOOPBACK, logWithout, PASSWORD, proxyWith, sendJson } from "../support/credentials.ts";
import { startOrigin } from "../support/index.ts";

const RECORD = { type: "registry", username: "ci", addresses: LOOPBACK };
const BASIC = `Basic ${btoa(`ci:${PASSWORD}`)}`;
const scopesAsked = ({ requests }) => requests.map(({ url }) => new URLSearchParams(url.split("?")[1]).get("scope"));

async function startRegistry() {
  const auth = await startOrigin((_req, res) => sendJson(res, { token: `short-lived-${auth.requests.length}` }), {
    host: "auth.test",
  });
  const registry = await startOrigin((req, res) => {
    if (req.headers.authorization) return res.end(req.headers.authorization);
    res.writeHead(401, { "www-authenticate": `Bearer realm="${auth.url}/token",service="images"` }).end();
  });
  return { auth, registry };
}

it("gets one token for each repository and kind of access, and shows the agent none", async () => {
  const { auth, registry } = await startRegistry();
  const proxy = await proxyWith({ ...RECORD, tokenOrigins: auth.url }, [registry]);
  const pull = (path) => proxy.request(`${registry.url}/v2/${path}`);
  const answers = await Promise.all(Array.from({ length: 10 }, (_, i) => pull(`acme/a/blobs/sha256:${i}`)));
  await pull("acme/b/manifests/latest");
  await proxy.request(`${registry.url}/v2/acme/a/blobs/uploads/?mount=sha256:1&from=private/c`, { method: "POST" });

  expect(answers.map(({ status }) => status)).toEqual(Array(10).fill(200));
  expect(answers.map(({ text }) => text).join()).not.toContain("short-lived");
  expect(scopesAsked(auth)).toEqual(["acme/a:pull", "acme/b:pull", "acme/a:pull,push"].map((it) => `repository:${it}`));
  expect(auth.requests[0].headers.authorization).toBe(BASIC);
  expect(registry.requests.at(-1).url).not.toMatch(/mount|from/);
  expect(JSON.stringify(registry.requests)).not.toContain(BASIC);
});

it("sends the password to no origin outside tokenOrigins", async () => {
  const { auth, registry } = await startRegistry();
  const proxy = await proxyWith({ ...RECORD, tokenOrigins: "other.test" }, [registry]);
  expect((await proxy.request(`${registry.url}/v2/`)).code).toBe("credential_unavailable");
  expect([auth.connections, registry.requests.length]).toEqual([0, 1]);
  expect(JSON.stringify(await logWithout(proxy, PASSWORD))).toContain("not in tokenOrigins");
});

it("asks for the challenge first when the first request's body cannot be sent twice", async () => {
  const { auth, registry } = await startRegistry();
  const proxy = await proxyWith({ ...RECORD, tokenOrigins: auth.url }, [registry]);
  const body = Buffer.alloc(3 << 20, "blob");
  const { status } = await proxy.request(`${registry.url}/v2/a/blobs/uploads/1`, { method: "PATCH", body });
  expect([status, ...registry.requests.map(({ method }) => method)]).toEqual([200, "GET", "PATCH"]);
  expect(registry.requests[1].bytes.equals(body)).toBe(true);
});

it("answers Basic on the registry's API, and never at a path that could mint the agent a token", async () => {
  const registry = await startOrigin((req, res) =>
    res.writeHead(req.headers.authorization === BASIC ? 200 : 401, { "www-authenticate": 'Basic realm="r"' }).end(),
  );
  const proxy = await proxyWith(RECORD, [registry]);
  expect((await proxy.request(`${registry.url}/v2/a/tags/list`)).status).toBe(200);
  expect((await proxy.request(`${registry.url}/v2/token?scope=repository:a:push`)).status).toBe(401);
  expect(registry.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, BASIC, undefined]);
});
