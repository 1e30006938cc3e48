import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { beforeEach, expect, it } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { readAnswer, talk, until } from "../support/index.ts";
import { KEY, keyedRules, STARS, startKeyedProxy, startSharedOrigin } from "../support/stage.ts";

const server = new WebSocketServer({ noServer: true, perMessageDeflate: { threshold: 0 } });
server.on("headers", (lines) => lines.push("Set-Cookie: ws=1; Path=/jar", `X-Echo: ${KEY}`));
const HANDSHAKE = {
  connection: "Upgrade",
  upgrade: "websocket",
  "sec-websocket-version": 13,
  "sec-websocket-key": "A".repeat(22).concat("=="),
};
const LIMITS = { limits: { message: "1MiB" } };

/** The origin's end of the latest WebSocket. */
let peer = null;
const acceptUpgrade = (req, socket, head) =>
  server.handleUpgrade(req, socket, head, (made) => {
    peer = made.on("error", () => {});
  });
let onUpgrade = acceptUpgrade;

const api = await startSharedOrigin();
const plain = await startSharedOrigin({ host: "plain.test", protocol: "http" });
const other = await startSharedOrigin({ host: "other.test" });
for (const origin of [api, plain, other]) origin.onUpgrade((...args) => onUpgrade(...args));
const redirects = { origins: [other.url], addresses: ["127.0.0.1"] };
const rules = [api.rule({ credential: "key", redirects }), plain.rule()];
const proxy = await startKeyedProxy(rules, { ...LIMITS, deny: [{ origin: api.url, paths: ["/admin"] }] });
beforeEach(() => {
  onUpgrade = acceptUpgrade;
});

async function connect(url, headers = {}) {
  const socket = await proxy.client().tunnel(url);
  const ws = new WebSocket(url, ["chat"], { headers, createConnection: () => socket.resume() });
  const [[answer]] = await Promise.all([once(ws, "upgrade"), once(ws, "open")]);
  return Object.assign(
    ws.on("error", () => {}),
    { answer },
  );
}

function handshake(url) {
  return new Promise((resolve, reject) => {
    const req = proxy.client().start(url, { headers: HANDSHAKE });
    req.on("upgrade", (res) => resolve({ status: res.statusCode })).on("response", (res) => resolve(readAnswer(res)));
    req.on("error", reject).end();
  });
}

const received = ({ requests }) => requests.map(({ url, headers }) => [url, headers.authorization]);

it("strips and injects at the handshake, and keeps its cookies in the jar", async () => {
  const ws = await connect(`${api.url}/jar`, { authorization: "Bearer mine", cookie: "own=1", "x-api-key": "own" });
  expect([ws.protocol, ws.answer.headers["set-cookie"], ws.answer.headers["x-echo"]]).toEqual([
    "chat",
    undefined,
    STARS,
  ]);
  await connect(`${api.url}/jar`);
  expect(received(api)).toEqual(Array(2).fill(["/jar", `Bearer ${KEY}`]));
  expect(api.requests.map(({ headers }) => headers.cookie)).toEqual([undefined, "ws=1"]);
  expect(api.requests[0].rawHeaders.join()).not.toMatch(/own|mine|proxy|forwarded|extensions/i);
});

it.each(["/a?", "//a", "/@scope%2fname?q=a+b%20c&q=[1]"])("sends %s byte for byte", async (path) => {
  expect((await handshake(api.url + path)).status).toBe(101);
  expect((await handshake(plain.url + path)).status).toBe(101);
  expect([...received(api), ...received(plain)]).toEqual([
    [path, `Bearer ${KEY}`],
    [path, undefined],
  ]);
});

it("carries messages both ways, compressed only where no secret is to be found", async () => {
  for (const [origin, extensions] of [
    [api, ""],
    [plain, "permessage-deflate"],
  ]) {
    const ws = await connect(origin.url);
    peer.on("message", (bytes, binary) => peer.send(bytes, { binary }));
    for (const sent of ["", "héllo", randomBytes(900_000)]) {
      ws.send(sent);
      const [bytes, binary] = await once(ws, "message");
      expect([bytes.equals(Buffer.from(sent)), binary]).toEqual([true, typeof sent !== "string"]);
    }
    ws.close(4001, "bye");
    expect((await once(peer, "close")).map(String)).toEqual(["4001", "bye"]);
    expect([ws.extensions, origin.requests.length]).toEqual([extensions, 1]);
  }
});

it("masks a secret across fragments, in a ping and in the reason for closing", async () => {
  const ws = await connect(api.url);
  const heard = Promise.all(["message", "ping", "close"].map((event) => once(ws, event)));
  peer.send(`a ${KEY.slice(0, 9)}`, { fin: false });
  peer.ping(KEY);
  peer.send(`${KEY.slice(9)} z`);
  peer.close(4000, KEY);
  expect((await heard).map(String)).toEqual([`a ${STARS} z,false`, STARS, `4000,${STARS}`]);
});

it("breaks off at a message over limits.message", async () => {
  const ws = await connect(api.url);
  peer.send(Buffer.alloc((1 << 20) + 1));
  expect((await once(ws, "close"))[0]).toBe(1006);
});

it("lets each side see that the other has gone", async () => {
  (await connect(api.url)).terminate();
  expect((await once(peer, "close"))[0]).toBe(1006);
  const ws = await connect(api.url);
  peer.terminate();
  expect((await once(ws, "close"))[0]).toBe(1006);
});

it("refuses a handshake like any request", async () => {
  expect((await handshake(`${api.url}/admin`)).code).toBe("denied");
  expect(api.requests).toEqual([]);
});

it("masks an answer that is no 101, and sends the origin nothing that followed the handshake", async () => {
  let after = "";
  let gone = Promise.resolve();
  onUpgrade = (_req, socket, head) => {
    after += head;
    gone = once(
      socket.on("data", (chunk) => {
        after += chunk;
      }),
      "end",
    ).catch(() => {});
    socket.write(`HTTP/1.1 403 No\r\nSet-Cookie: a=1; Path=/x\r\nContent-Length: ${KEY.length}\r\n\r\n${KEY}`);
  };
  const lines = Object.entries({ host: api.authority, ...HANDSHAKE }).map((pair) => `${pair.join(": ")}\r\n`);
  const smuggled = `GET /admin HTTP/1.1\r\nHost: ${api.authority}\r\n\r\n`;
  const answer = await talk(await proxy.client().tunnel(api.url), `GET / HTTP/1.1\r\n${lines.join("")}\r\n${smuggled}`);
  await gone;
  expect([answer.slice(0, 12), answer.endsWith(STARS), /cookie/i.test(answer)]).toEqual(["HTTP/1.1 403", true, false]);
  expect([after, api.requests.length]).toEqual(["", 1]);
});

it("follows a redirect, and takes no credential to another origin", async () => {
  const next = { "/1": "/2", "/2": `wss://${other.authority}/3` };
  onUpgrade = (req, socket, head) =>
    next[req.url]
      ? socket.end(`HTTP/1.1 307 Go\r\nLocation: ${next[req.url]}\r\nContent-Length: 0\r\n\r\n`)
      : acceptUpgrade(req, socket, head);
  (await connect(`${api.url}/1`)).send("there");
  expect(String((await once(peer, "message"))[0])).toBe("there");
  expect([...received(api), ...received(other)]).toEqual([
    ["/1", `Bearer ${KEY}`],
    ["/2", `Bearer ${KEY}`],
    ["/3", undefined],
  ]);
});

it("refuses an origin's switch to another protocol", async () => {
  onUpgrade = (_req, socket) => socket.write("HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n");
  expect([(await handshake(api.url)).code, api.requests.length]).toEqual(["upstream_failed", 1]);
});

it.each(["h2c", "SPDY/3.1", "websocket"])("serves a POST that offers %s as an ordinary request", async (upgrade) => {
  api.handle = (_req, res, seen) => res.end(seen.body);
  const offer = { connection: "Upgrade, HTTP2-Settings", upgrade, "http2-settings": "AAMAAABk" };
  for (const framing of [{ "content-length": 4 }, { "transfer-encoding": "chunked" }]) {
    expect(
      (await proxy.request(api.url, { method: "POST", headers: { ...offer, ...framing }, body: "body" })).text,
    ).toBe("body");
  }
  expect(api.requests.map(({ headers }) => [headers.upgrade, headers["http2-settings"]])).toEqual(
    Array(2).fill([undefined, undefined]),
  );
});

it("closes a WebSocket whose rule is removed, and no other", async () => {
  const kept = await connect(plain.url);
  const keptPeer = peer;
  const ws = await connect(api.url);
  await proxy.reload(keyedRules(rules.slice(1), LIMITS));
  await until(() => ws.readyState === WebSocket.CLOSED && peer.readyState === WebSocket.CLOSED);
  kept.send("still");
  expect(String((await once(keptPeer, "message"))[0])).toBe("still");
});
