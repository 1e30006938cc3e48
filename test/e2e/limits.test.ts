import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { createAuthority, generateKeys, leafIssuer } from "../../src/ca/certificates.ts";
import { privatePem } from "../../src/state/keys.ts";
import { certificateFor, startOrigin, startProxy, talk, tempFolder, until } from "../support/index.ts";
import { auditText, REFUSAL_END, startMute, startScriptedOrigin } from "../support/scripted.ts";
import { agentOn, WIRES } from "../support/wires.ts";

const api = await startScriptedOrigin();
const stranger = await startOrigin(undefined, {
  host: "odd.test",
  options: certificateFor("odd.test", { untrusted: true }),
});
const misnamed = await startOrigin(undefined, { host: "misnamed.test", options: certificateFor("other.test") });
const mute = await startMute();
// Nothing listens on this address, so nobody else can be given the port.
const closed = `https://127.0.0.2:${mute.port}`;

const root = createAuthority();
const { publicKey, privateKey } = generateKeys();
const options = { key: privatePem(privateKey), cert: leafIssuer(root, publicKey)("public.test") };
const underDefaultRoot = await startOrigin(undefined, { host: "public.test", options });
// Past limits.connectTimeout, and the 5 s that Node lets a socket idle.
const slow = await startOrigin((_req, res) => sleep(10_500).then(() => res.end("at last")), { host: "slow.test" });

const rules = [
  ...[stranger, misnamed, underDefaultRoot, slow].map((origin) => origin.rule()),
  api.rule({ paths: ["/jar"], credential: "jar" }),
  api.rule(),
  { origin: ["https://unknown.test", closed, `https://127.0.0.1:${mute.port}`], addresses: ["127.0.0.1", "127.0.0.2"] },
];
const agents = { coder: {}, crowded: {}, noisy: {}, patient: {} };
const rulesWith = (limits) => ({ agents, credentials: { jar: { type: "none" } }, rules, limits });
const env = { NODE_EXTRA_CA_CERTS: `${tempFolder({ "root.pem": root.certificate.toString() })}/root.pem` };
const proxy = await startProxy({ rules: rulesWith({}), env });
const limitTo = async (limits) => expect(await proxy.reload(rulesWith(limits))).toBe(true);

// These keep the default limits that they began under, and wait while the other tests run.
const patient = WIRES.map((wire) => agentOn(proxy, wire, { agent: "patient" }).request(slow.url));
await until(() => slow.requests.length === WIRES.length);

describe.each(WIRES)("over %s", (wire) => {
  const request = (url, options = {}) => agentOn(proxy, wire).request(url, options);

  it.each([
    ["a name that does not resolve", "https://unknown.test", "dns_failed"],
    ["a closed port", closed, "upstream_unreachable"],
    ["a certificate from an unknown CA", stranger.url, "upstream_tls"],
    ["a certificate for another name", misnamed.url, "upstream_tls"],
  ])("tells of %s", async (_what, url, code) => {
    await limitTo({});
    expect(await request(url)).toMatchObject({ status: 502, code });
    expect([stranger.requests, misnamed.requests]).toEqual([[], []]);
  });

  it("takes a request head up to requestHead", async () => {
    await limitTo({});
    const withHeader = (KiB) =>
      request(`${api.url}/${KiB}`, { headers: { a: "x".repeat(KiB * 512), b: "x".repeat(KiB * 512) } });
    expect((await withHeader(60)).status).toBe(200);
    await limitTo({ requestHead: "8KiB" });
    expect([await withHeader(9), api.lines()]).toMatchObject([{ status: 431, code: "headers_too_large" }, ["GET /60"]]);
  });

  it("refuses a response head past responseHead", async () => {
    await limitTo({ responseHead: "8KiB" });
    api.handle = (req, res) => res.setHeader("a", "x".repeat(req.url.slice(1) * 1024)).end();
    const codes = [(await request(`${api.url}/7`)).code, (await request(`${api.url}/9`)).code];
    expect([codes, api.lines()]).toEqual([
      [undefined, "upstream_failed"],
      ["GET /7", "GET /9"],
    ]);
  });

  it("gives up on a handshake after connectTimeout", async () => {
    await limitTo({ connectTimeout: "100ms" });
    expect(await request(`https://127.0.0.1:${mute.port}`)).toMatchObject({ status: 504, code: "upstream_timeout" });
    await until(() => mute.sockets.every((socket) => socket.destroyed));
  });

  it("gives up on a head after responseTimeout, and does not ask again", async () => {
    await limitTo({ responseTimeout: "400ms" });
    api.handle = () => {};
    expect([(await request(api.url)).code, api.lines()]).toEqual(["upstream_timeout", ["GET /"]]);
  });
});

it("breaks off a stream after silenceTimeout", async () => {
  await limitTo({ silenceTimeout: "100ms" });
  api.handle = (_req, res) => res.write("first");
  await expect(text(await proxy.client().open(api.url))).rejects.toThrow("aborted");
});

it.each(["", "GET http://api.test/ HTTP/1.1\r\n"])("dismisses a client that stalls after %j", async (start) => {
  await limitTo({ handshakeTimeout: "100ms" });
  expect(await talk(await proxy.client().socket(), start)).toMatch(/^HTTP\/1.1 400.*handshakeTimeout/s);
});

it.each(["GET http://api.test/", "CONNECT api.test:443"])("answers %s with 407 until it closes", async (line) => {
  await limitTo({ handshakeTimeout: "2s" });
  const socket = await proxy.client().socket();
  const ask = () => talk(socket, `${line} HTTP/1.1\r\n\r\n`, REFUSAL_END);
  expect(await ask()).toMatch(/^HTTP\/1.1 407(?!.*Connection: close)/s);
  await sleep(1000);
  expect(await ask()).toMatch(/^HTTP\/1.1 407.*Connection: close/s);
});

it("holds one agent to agentConnections, and no other", async () => {
  await limitTo({ agentConnections: 2 });
  const crowded = proxy.client({ agent: "crowded" });
  const [first] = [await crowded.tunnel(api.url), await crowded.tunnel(api.url)];
  await expect(crowded.tunnel(api.url)).rejects.toThrow(/503.*overloaded/s);
  expect((await proxy.client({ agent: "noisy" }).request(api.url)).text).toBe("ok");
  first.destroy();
  await until(() => crowded.tunnel(api.url).catch(() => undefined));
});

it("holds an address to anonymousConnections, by closing its oldest", async () => {
  await limitTo({ anonymousConnections: 2 });
  const { socket } = proxy.client({ token: null });
  const [oldest, , newest] = [await socket(), await socket(), await socket()];
  expect(await talk(oldest, "", REFUSAL_END)).toMatch(/^HTTP\/1.1 503.*"overloaded"/s);
  expect(await talk(newest, "GET http://api.test/ HTTP/1.1\r\n\r\n", REFUSAL_END)).toMatch(/^HTTP\/1.1 407/);
});

it("logs refusals past refusalsPerSecond as counts, and loses none", async () => {
  await limitTo({ refusalsPerSecond: 2 });
  const noisy = proxy.client({ agent: "noisy" });
  await Promise.all(Array.from({ length: 30 }, () => noisy.request("http://unlisted.test/")));
  await until(() => auditText(proxy).includes('"refusals"'));
  const records = await until(async () => {
    const found = await proxy.exchanges("--agent", "noisy", "--verdict", "deny");
    return found.reduce((sum, { count }) => sum + (count ?? 1), 0) === 30 && found;
  });
  expect(records.length).toBeLessThan(15);
});

it("keeps the newest jarCookies, and none past cookieSize", async () => {
  await limitTo({ jarCookies: 2, cookieSize: 20 });
  api.handle = (_req, res) => res.setHeader("set-cookie", ["a=1", "b=2", "c=3", `d=${"4".repeat(20)}`]).end();
  for (const _ of [1, 2]) await proxy.request(`${api.url}/jar`);
  expect(api.requests.map(({ headers }) => headers.cookie)).toEqual([undefined, "b=2; c=3"]);
});

it("trusts Node's default roots beside upstream.ca", async () => {
  expect((await proxy.request(underDefaultRoot.url)).text).toBe("ok");
});

it("waits for a slow first byte under the default limits", async () => {
  expect((await Promise.all(patient)).map((answer) => answer.text)).toEqual(["at last", "at last"]);
  expect([slow.requests.length, proxy.output.includes("internal error")]).toEqual([2, false]);
});
