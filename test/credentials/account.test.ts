import { expect, it } from "vitest";
import { LOOPBACK, logWithout, PASSWORD, proxyWith } from "../support/credentials.ts";
import { startOrigin, startProxy } from "../support/index.ts";

it("sets and removes an account's headers over the caller's, and sends none after a redirect to storage", async () => {
  const [second, signature] = ["second-key-91c4e7a0", "f00dfacef00dface"];
  const storage = await startOrigin(undefined, { host: "storage.test" });
  const api = await startOrigin((req, res) => {
    if (req.url === "/") return res.end(req.headers["x-app"]);
    res.writeHead(302, { location: `${storage.url}/blob?X-Amz-Signature=${signature}` }).end();
  });
  const headers = { "X-Tenant": 42, "x-app": { file: "second" }, "x-act-as": null };
  const rule = { redirects: { origins: [storage.url], addresses: LOOPBACK } };
  const proxy = await proxyWith({ type: "bearer", headers }, [api], { rule, files: { second } });
  const own = { "x-tenant": ["own", "own"], x_app: "own", "X-Act-As": "own", connection: "x-tenant" };

  expect((await proxy.request(api.url, { headers: own })).text).not.toContain(second);
  expect(api.requests[0].headers).toMatchObject({
    "x-tenant": "42",
    "x-app": second,
    authorization: `Bearer ${PASSWORD}`,
  });
  expect(api.requests[0].rawHeaders).not.toContain("own");

  expect((await proxy.request(`${api.url}/file`, { headers: own })).text).toBe("ok");
  expect(storage.requests.map(({ url }) => url)).toEqual([`/blob?X-Amz-Signature=${signature}`]);
  expect(storage.requests[0].rawHeaders.join()).not.toMatch(/authorization|x.app|tenant/i);
  const [, redirected] = await logWithout(proxy, second, signature);
  expect(JSON.stringify(redirected.hops)).toContain("X-Amz-Signature=[masked:");
});

it("refuses only the rules of a record whose secret is missing, and sends their requests nowhere", async () => {
  const api = await startOrigin();
  const secret = { file: "missing" };
  const broken = {
    digest: { type: "digest", username: "a", secret },
    aws: { type: "aws", accessKeyId: "A", secret },
    registry: { type: "registry", username: "a", secret },
    oauth2: { type: "oauth2", tokenUrl: api.url, clientId: "a", secret, addresses: LOOPBACK },
    headers: { type: "none", headers: { "x-app": secret } },
    clientCert: { type: "none", clientCert: { cert: "origin-ca.pem", key: secret } },
  };
  const names = Object.keys(broken);
  const rules = [...names.map((name) => api.rule({ paths: [`/${name}`], credential: name })), api.rule()];
  const proxy = await startProxy({ rules: { credentials: broken, rules } });
  for (const name of names) expect((await proxy.request(`${api.url}/${name}`)).code).toBe("credential_unavailable");
  expect(api.connections).toBe(0);
  expect((await proxy.request(api.url)).status).toBe(200);
});
