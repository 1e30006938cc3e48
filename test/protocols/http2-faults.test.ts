import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { expect, it } from "vitest";
import { CLIENT_START, END_STREAM, GOAWAY, headers, RST_STREAM, readFrames } from "../support/frames.ts";
import { readAnswer, requestHttp2, startOrigin, startProxy, until } from "../support/index.ts";

const PIECE = Buffer.alloc(1 << 16, "line\n");

function endless(res) {
  while (res.write(PIECE));
  res.once("drain", () => endless(res));
}

it("answers 502, and goes on serving, when an HTTP/2 origin dies during uploads", async () => {
  const options = { settings: { initialWindowSize: 1 << 24 } };
  const api = await startOrigin(
    (req, res) => {
      if (req.method === "GET") return res.end("ok");
      let size = 0;
      req.on("error", () => {});
      req.on("data", ({ length }) => {
        size += length;
        if (size > 3e6) for (const socket of api.sockets) socket.destroyed || socket.resetAndDestroy();
      });
    },
    { protocol: "h2", streaming: true, options },
  );
  api.server.on("session", (session) => session.setLocalWindowSize(1 << 24));
  const proxy = await startProxy({ rules: [api.rule()] });
  for (let i = 0; i < 4; i++) {
    expect((await proxy.client().request(api.url, { method: "POST", body: Buffer.alloc(2e7) })).code).toBe(
      "upstream_failed",
    );
  }
  expect((await proxy.request(api.url)).text).toBe("ok");
  expect(api.requests.map(({ method }) => method)).toEqual(["POST", "POST", "POST", "POST", "GET"]);
});

it("cancels the origin's response when an HTTP/2 agent vanishes in the middle of it", async () => {
  const api = await startOrigin((_req, res) => endless(res));
  const proxy = await startProxy({ rules: [api.rule()] });
  for (let i = 0; i < 10; i++) {
    const client = proxy.client();
    const session = await client.http2(api.url, { settings: { initialWindowSize: 1 << 26 } });
    session.setLocalWindowSize(1 << 26);
    await once(
      session.request({ ":path": "/" }).on("error", () => {}),
      "data",
    );
    client.close();
  }
  await until(() => api.sockets.size === 0);
  expect(api.requests).toHaveLength(10);
  await until(async () => (await proxy.exchanges()).filter(({ outcome }) => outcome === "abandoned").length === 10);
});

it("logs a malformed head, and gives up on a preface or a head that never ends", async () => {
  const api = await startOrigin();
  const proxy = await startProxy({ rules: { limits: { handshakeTimeout: "1s" }, rules: [api.rule()] } });
  const fields = { ":method": "GET", ":scheme": "https", ":authority": api.authority, ":path": "/" };
  const unfinished = headers(1, fields, END_STREAM);
  unfinished[4] = END_STREAM;
  const malformed = headers(1, { ...fields, connection: "close" }, END_STREAM);
  for (const frames of [[], [CLIENT_START, unfinished], [CLIENT_START, malformed]]) {
    const socket = await proxy.client().tunnel(api.url, { ALPNProtocols: ["h2"] });
    if (frames.length > 0) readFrames(socket);
    socket.resume().write(Buffer.concat(frames));
    await new Promise((closed) => socket.once("close", closed));
  }
  await until(async () => (await proxy.exchanges("--code", "bad_request")).length === 3);
  expect(api.requests).toEqual([]);

  const idle = await proxy.client().http2(api.url);
  await sleep(1300);
  expect((await requestHttp2(idle)).status).toBe(200);
});

it("cuts off stuck downloads past the agent's memory, and no others", async () => {
  const api = await startOrigin((req, res) => (req.url === "/small" ? res.end("ok") : endless(res)), {
    protocol: "h2",
  });
  const proxy = await startProxy({ rules: { limits: { agentMemory: "3MiB" }, rules: [api.rule()] } });
  const session = await proxy.client().http2(api.url);
  const streams = Array.from({ length: 12 }, () => session.request({ ":path": "/" }).on("error", () => {}));
  await until(() => streams.filter(({ destroyed }) => destroyed).length >= 6);
  expect(streams.some(({ destroyed }) => !destroyed)).toBe(true);
  expect((await proxy.request(`${api.url}/small`)).text).toBe("ok");
  expect((await proxy.exchanges("--code", "overloaded")).length).toBeGreaterThanOrEqual(6);
});

it("sends a large upload on a new connection when the pooled one closed before its first byte", async () => {
  const api = await startOrigin();
  const proxy = await startProxy({ rules: [api.rule()] });
  await proxy.request(api.url);
  const req = proxy
    .client()
    .start(api.url, { method: "POST", headers: { "content-length": 2e6, expect: "100-continue" } });
  await once(req, "continue");
  for (const socket of api.sockets) socket.destroy();
  await sleep(200);
  const [res] = await once(req.end(Buffer.alloc(2e6)), "response");
  expect((await readAnswer(res)).status).toBe(200);
  expect(api.requests.map(({ bytes }) => bytes.length)).toEqual([0, 2e6]);
});

it("logs a malformed head in a session's first packet, and nothing for sessions that end in good order", async () => {
  const api = await startOrigin();
  const proxy = await startProxy({ rules: [api.rule()] });
  for (const end of ["close", "destroy"]) {
    const session = await proxy.client().http2(api.url);
    await requestHttp2(session);
    session[end]();
  }
  const fields = { ":method": "GET", ":scheme": "https", ":authority": api.authority, ":path": "/", connection: "x" };
  const socket = await proxy.client().tunnel(api.url, { ALPNProtocols: ["h2"] });
  const frames = readFrames(socket);
  socket.write(Buffer.concat([CLIENT_START, headers(1, fields, END_STREAM)]));
  await until(() => frames.some(({ type }) => type === RST_STREAM || type === GOAWAY));
  socket.destroy();
  await until(async () => (await proxy.exchanges("--code", "bad_request")).length > 0);
  expect((await proxy.exchanges()).map(({ verdict }) => verdict)).toEqual(["allow", "allow", "deny"]);
  expect(api.requests).toHaveLength(2);
});

it("sends GOAWAY to a session that starts while the proxy drains", async () => {
  const api = await startOrigin((_req, res) => res.write("held\n"));
  const proxy = await startProxy({ rules: [api.rule()] });
  const held = await proxy.client().open(api.url);
  const raw = await proxy.client().tunnel(api.url, { tls: false });
  proxy.child.kill("SIGTERM");
  await until(() =>
    proxy
      .client()
      .socket()
      .then(
        (socket) => void socket.destroy(),
        () => true,
      ),
  );
  const socket = tls.connect({ socket: raw, servername: api.host, ca: proxy.ca, ALPNProtocols: ["h2"] });
  const frames = readFrames(socket.on("error", () => {}));
  await until(() => frames.some(({ type }) => type === GOAWAY));
  held.destroy();
  expect(api.requests).toHaveLength(1);
});
