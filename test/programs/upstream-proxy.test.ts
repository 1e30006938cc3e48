import { once } from "node:events";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { freePort } from "../../bench/processes.js";
import { createAuthority, generateKeys, leafIssuer } from "../../src/ca/certificates.ts";
import { privatePem } from "../../src/state/keys.ts";
import {
  cleanUp,
  launch,
  ORIGIN_CA,
  startDns,
  startOrigin,
  startProxy,
  stop,
  talk,
  tempFolder,
  until,
  writeFiles,
} from "../support/index.ts";
import { isolationSequence, overHttp1, overHttp2 } from "../support/isolation.ts";

const PASSWORD = "corporate-password";
const LOGIN = { corp: { type: "basic", username: "staff", secret: { file: "password" } } };
const corporateCa = createAuthority();
const FILES = { password: PASSWORD, "corp-ca.pem": corporateCa.certificate.toString() };

const HELPER = `#!/bin/sh
while read user password; do
  case "$password" in ${PASSWORD}*) echo OK;; *) echo ERR;; esac
done
`;

async function startSquid() {
  const [port, tlsPort] = [await freePort(), await freePort()];
  const { publicKey, privateKey } = generateKeys();
  const folder = tempFolder();
  const files = {
    "key.pem": privatePem(privateKey),
    "cert.pem": leafIssuer(corporateCa, publicKey)("127.0.0.1"),
    hosts: "127.0.0.1 inside.test\n",
    login: HELPER,
    "access.log": "",
    "squid.conf": `
http_port 127.0.0.1:${port}
https_port 127.0.0.1:${tlsPort} tls-cert=${folder}/cert.pem tls-key=${folder}/key.pem
auth_param basic program ${folder}/login
auth_param basic children 2
acl staff proxy_auth REQUIRED
acl loopback dst 127.0.0.1
http_access deny !staff
http_access allow loopback
http_access deny all
cache deny all
logformat short %rm %ru %un %>Hs
access_log stdio:${folder}/access.log short
cache_log /dev/null
pid_filename none
netdb_filename none
hosts_file ${folder}/hosts
dns_nameservers 127.0.0.1
udp_incoming_address 127.0.0.1
pinger_enable off
visible_hostname localhost
shutdown_lifetime 0 seconds
`,
  };
  writeFiles(folder, files);
  // Started by root, Squid runs as another user.
  chmodSync(folder, 0o755);
  for (const name of Object.keys(files)) chmodSync(join(folder, name), name === "access.log" ? 0o666 : 0o755);
  const child = launch("squid", ["-N", "-d1", "-n", `test${port}`, "-f", join(folder, "squid.conf")]);
  // Only then does it remove its shared memory.
  cleanUp(() => stop(child, "SIGTERM"));
  let output = "";
  child.stderr.on("data", (chunk) => {
    output += chunk;
  });
  await until(() => /Accepting HTTPS/.test(output) || child.exitCode !== null);
  expect(child.exitCode, output).toBeNull();
  const tunnelsTo = (origin) =>
    readFileSync(join(folder, "access.log"), "utf8")
      .split("\n")
      .filter((line) => line.includes(`:${origin.port} `));
  return { url: `http://127.0.0.1:${port}`, tlsUrl: `https://127.0.0.1:${tlsPort}`, tunnelsTo };
}

const squid = await startSquid();

function through(more = {}, ca = ["origin-ca.pem", "corp-ca.pem"]) {
  return { credentials: LOGIN, upstream: { ca, proxy: { url: squid.url, credential: "corp", ...more } } };
}

/** Squid logs a tunnel when it closes. */
async function closedTunnels(proxy, origin) {
  await proxy.kill("SIGTERM");
  await until(() => squid.tunnelsTo(origin).length >= Math.max(1, origin.connections));
  return squid.tunnelsTo(origin);
}

it.each(["url", "tlsUrl"])("asks Squid's %s for the checked address, with a login that no origin sees", async (url) => {
  const origins = [];
  for (const protocol of ["http", "https", "h2"])
    origins.push(await startOrigin(undefined, { host: `${protocol}.test`, protocol }));
  const proxy = await startProxy({
    rules: { ...through({ url: squid[url] }), rules: origins.map((one) => one.rule()) },
    files: FILES,
  });
  for (const origin of [...origins, ...origins]) expect((await proxy.request(origin.url)).text).toBe("ok");
  for (const origin of origins) {
    expect(await closedTunnels(proxy, origin)).toEqual([`CONNECT 127.0.0.1:${origin.port} staff 200`]);
    expect(origin.requests.map(({ rawHeaders }) => /authorization/i.test(rawHeaders))).toEqual([false, false]);
  }
  expect(await proxy.exchanges()).toMatchObject(Array(6).fill({ via: squid[url], address: "127.0.0.1" }));
});

it("carries a WebSocket and an unopened tunnel", async () => {
  const [chat, pinned] = [await startOrigin(), await startOrigin(undefined, { host: "pinned.test" })];
  new WebSocketServer({ server: chat.server }).on("connection", (peer) => peer.send("hello"));
  const rules = [chat.rule(), pinned.rule({ intercept: false })];
  const proxy = await startProxy({ rules: { ...through({ url: squid.tlsUrl }), rules }, files: FILES });
  const client = proxy.client();
  const socket = await client.tunnel(chat.url);
  const ws = new WebSocket(chat.url, { createConnection: () => socket });
  expect(String((await once(ws, "message"))[0])).toBe("hello");
  const unopened = await client.tunnel(pinned.url, { ca: ORIGIN_CA });
  expect(await talk(unopened, "GET / HTTP/1.0\r\n\r\n")).toMatch(/ok$/);
  client.close();
  for (const origin of [chat, pinned]) expect(await closedTunnels(proxy, origin)).toHaveLength(1);
});

it("keeps Squid's 407 from the agent, and takes a new pool for a new login", async () => {
  const api = await startOrigin();
  const proxy = await startProxy({ rules: { ...through(), rules: [api.rule()] }, files: FILES });
  const withPassword = async (password) => {
    proxy.write({ password });
    await proxy.reload();
    return proxy.request(api.url);
  };
  expect((await withPassword(PASSWORD)).text).toBe("ok");
  const { status, code, headers } = await withPassword("a-wrong-password");
  expect([status, code, headers["proxy-authenticate"]]).toEqual([502, "upstream_proxy", undefined]);
  expect((await withPassword(`${PASSWORD}-2`)).text).toBe("ok");
  expect(api.requests.map(({ connection }) => connection)).toEqual([1, 2]);
  const exchanges = await proxy.exchanges();
  expect(new Set(exchanges.map(({ pool }) => pool)).size).toBe(3);
  expect(JSON.stringify(exchanges) + proxy.output).not.toContain(PASSWORD);
});

it("refuses a proxy whose certificate it cannot trust, and dials exceptions directly", async () => {
  const [api, near] = [await startOrigin(), await startOrigin(undefined, { host: "wiki.near.test" })];
  const settings = through({ url: squid.tlsUrl, except: ["*.near.test"] }, ["origin-ca.pem"]);
  const proxy = await startProxy({ rules: { ...settings, rules: [api.rule(), near.rule()] }, files: FILES });
  expect([(await proxy.request(api.url)).code, api.connections]).toEqual(["upstream_proxy", 0]);
  expect([(await proxy.request(near.url)).text, near.requests.length]).toEqual(["ok", 1]);
});

it("checks the address first, unless told to leave names to the proxy", async () => {
  const api = await startOrigin(undefined, { host: "inside.test", named: false });
  const dns = await startDns({ "inside.test": "127.0.0.1" });
  const proxy = await startProxy({ rules: { ...through(), rules: [api.url] }, files: FILES, dns });
  expect([(await proxy.request(api.url)).code, api.connections]).toEqual(["address_denied", 0]);

  dns.queries.length = 0;
  await proxy.reload({ ...through({ resolve: "proxy" }), rules: [api.url] });
  expect([(await proxy.request(api.url)).text, api.requests.length, dns.queries]).toEqual(["ok", 1, []]);
  expect(await closedTunnels(proxy, api)).toEqual([`CONNECT ${api.authority} staff 200`]);
  expect((await proxy.exchanges())[1]).toMatchObject({ address: null, unchecked: true, via: squid.url });
});

it.each([
  ["https", overHttp1],
  ["h2", overHttp2],
])("keeps records apart through Squid, to an %s origin", async (protocol, client) => {
  const { proxy, api } = await isolationSequence({ protocol, client, rules: through(), files: FILES });
  expect(await closedTunnels(proxy, api)).toHaveLength(api.connections);
});
