import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http2 from "node:http2";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, describe, expect, it } from "vitest";
import * as frames from "../support/frames.ts";
import { requestHttp2, startOrigin, until } from "../support/index.ts";
import { KEY, startKeyedProxy, startSharedOrigin } from "../support/stage.ts";

const { data, END_STREAM, goaway, headers, reset } = frames;
const CODES = Array.from({ length: 14 }, (_, code) => code);
const [NO_ERROR, INTERNAL_ERROR, REFUSED_STREAM, CANCEL] = [0, 2, 7, 8];
const OK = { ":status": 200 };
const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));

const origins = {
  "1.1": await startSharedOrigin({ host: "one.test", streaming: true }),
  "2.0": await startSharedOrigin({ host: "two.test", protocol: "h2", streaming: true }),
};
const cold = await startOrigin(undefined, { host: "cold.test", protocol: "h2" });
const query = await startOrigin(undefined, { host: "query.test", protocol: "h2" });
const plain = await startSharedOrigin({ host: "plain.test", protocol: "http" });
const options = { settings: { maxConcurrentStreams: 2 } };
const narrow = await startSharedOrigin({ host: "narrow.test", protocol: "h2", options });
const raw = await frames.startFrameOrigin("raw.test");
const cleartext = http2.createServer();
plain.server.removeAllListeners("connection").on("connection", (socket) => cleartext.emit("connection", socket));
const keyed = [...Object.values(origins), cold, narrow, raw, plain].map((one) => one.rule({ credential: "key" }));
const proxy = await startKeyedProxy([...keyed, query.rule({ credential: "query" })], {
  credentials: { query: { type: "query", name: "key", secret: { env: "KEY" } } },
});
beforeEach(() => {
  raw.heads = 0;
});

const head = ({ url, authority }, method = "POST") => ({
  ":method": method,
  ":scheme": url.split(":")[0],
  ":authority": authority,
  ":path": "/",
});

async function rawAgent(origin, ...first) {
  const socket = await proxy.client().tunnel(origin.url, { ALPNProtocols: ["h2"] });
  socket.write(Buffer.concat([frames.CLIENT_START, ...first]));
  return { socket, heard: frames.readFrames(socket) };
}

describe.each(["1.1", "2.0"])("an HTTP/%s origin", (version) => {
  const origin = origins[version];

  it("gets its own version and the credential from agents of either version", async () => {
    origin.handle = (req, res) => req.pipe(res.writeHead(200, { "x-name": "caf\xe9" }));
    const body = randomBytes(3 << 20);
    const sent = { authorization: "Bearer mine", cookie: "a=1", "x-name": "na\xefve" };
    const path = "//a%2f?q=[1]+b";
    const session = await proxy.client().http2(origin.url);
    const answers = [
      await requestHttp2(session, { ":method": "POST", ":path": path, ...sent }, body),
      await proxy.request(origin.url + path, { method: "POST", headers: sent, body }),
    ];
    for (const answer of answers)
      expect([answer.body.equals(body), answer.headers["x-name"]]).toEqual([true, "caf\xe9"]);
    const seen = origin.requests.map(({ httpVersion, url, headers: got }) => [
      httpVersion,
      url,
      got.authorization,
      got.cookie,
      got["x-name"],
    ]);
    expect(seen).toEqual(Array(2).fill([version, path, `Bearer ${KEY}`, undefined, "na\xefve"]));
  });

  it("has its trailers and every byte reach a slow reader", async () => {
    const body = randomBytes(6 << 20);
    origin.handle = (_req, res) => {
      res.write(body);
      res.addTrailers({ "x-sum": "42", "set-cookie": "a=1" });
      res.end();
    };
    const stream = (await proxy.client().http2(origin.url)).request();
    const trailers = once(stream, "trailers");
    await once(stream, "response");
    await sleep(200);
    expect((await buffer(stream)).equals(body)).toBe(true);
    expect(Object.entries((await trailers)[0])).toEqual([["x-sum", "42"]]);
    expect(origin.requests).toHaveLength(1);
  });

  it.each(CODES)("never sees a whole upload after the agent's reset with code %i", async (code) => {
    origin.handle = (req, _res, seen) => {
      // Node's HTTP/2 server ends a request that was reset, so there the code tells.
      const source = req.stream ?? req;
      req.on("error", () => {}).on("data", () => Object.assign(seen, { started: true }));
      source.on("close", () => Object.assign(seen, { whole: req.stream ? source.rstCode === 0 : req.complete }));
    };
    const { socket } = await rawAgent(origin, headers(1, head(origin)), data(1, "half\n"));
    await until(() => origin.requests[0]?.started);
    socket.write(reset(1, code));
    await until(() => "whole" in origin.requests[0]);
    expect(origin.requests.map(({ whole }) => whole)).toEqual([false]);
  });

  it.each([NO_ERROR, CANCEL])("is let go when the agent resets a download with code %i", async (code) => {
    origin.handle = (_req, res, seen) => res.on("close", () => Object.assign(seen, { left: true })).write("a\n");
    const { socket, heard } = await rawAgent(origin, headers(1, head(origin, "GET"), END_STREAM));
    await until(() => heard.some(({ type }) => type === frames.DATA));
    socket.write(reset(1, code));
    await until(() => origin.requests[0].left);
    expect(origin.requests).toHaveLength(1);
  });

  it("gets an upload that came in the session's first packet", async () => {
    origin.handle = (req, res) => req.pipe(res);
    const { heard } = await rawAgent(origin, headers(1, head(origin)), data(1, "whole", END_STREAM));
    await until(() =>
      heard.some(({ id, flags, type }) => id === 1 && (flags & END_STREAM || type === frames.RST_STREAM)),
    );
    expect(heard.flatMap(({ type, payload }) => (type === frames.DATA ? payload : [])).join("")).toBe("whole");
    expect(origin.requests).toHaveLength(1);
  });

  it("gets a bounded number of requests from a flood of resets", async () => {
    origin.handle = (_req, res) => res.end("ok");
    const flood = Array.from({ length: 5000 }, (_, i) => [
      headers(2 * i + 1, head(origin, "GET"), END_STREAM),
      reset(2 * i + 1, CANCEL),
    ]);
    const { socket, heard } = await rawAgent(origin, ...flood.flat());
    await until(() => socket.destroyed || heard.some(({ type }) => type === frames.GOAWAY));
    expect((await proxy.request(origin.url)).text).toBe("ok");
    expect(origin.requests.length).toBeLessThan(1200);
  });
});

it("makes one connection for a cold burst", async () => {
  const session = await proxy.client().http2(cold.url);
  const answers = await times(100, () => requestHttp2(session));
  expect(answers.map(({ text }) => text)).toEqual(Array(100).fill("ok"));
  expect([cold.requests.length, cold.connections]).toEqual([100, 1]);
});

it("opens further sessions at the origin's stream limit, so that no request waits for another", async () => {
  const waiting = [];
  narrow.handle = (_req, res) => waiting.push(res) === 10 && waiting.map((held) => held.end("ok"));
  const session = await proxy.client().http2(narrow.url);
  const answers = times(10, () => requestHttp2(session));
  answers.catch(() => {});
  await until(() => narrow.requests.length === 10);
  expect((await answers).map(({ text }) => text)).toEqual(Array(10).fill("ok"));
  expect(narrow.connections).toBe(5);
});

it("marks credentials and cookies never-indexed", async () => {
  const origin = origins["2.0"];
  origin.handle = (_req, res) => res.writeHead(200, { "set-cookie": `id=${"c".repeat(40)}; Path=/jar` }).end();
  await proxy.request(`${origin.url}/jar`);
  await proxy.request(`${origin.url}/jar`);
  await proxy.request(query.url);
  expect(origin.requests[1].headers[http2.sensitiveHeaders].sort()).toEqual(["authorization", "cookie"]);
  expect(query.requests.map((seen) => seen.headers[http2.sensitiveHeaders])).toEqual([[":path"]]);
});

it("refuses a stream for another authority or scheme, and serves the next", async () => {
  const origin = origins["2.0"];
  origin.handle = (_req, res) => res.end("ok");
  const session = await proxy.client().http2(origin.url);
  for (const wrong of [{ ":authority": origins["1.1"].authority }, { ":scheme": "http" }]) {
    expect((await requestHttp2(session, wrong)).code).toBe("authority_mismatch");
  }
  expect((await requestHttp2(session)).text).toBe("ok");
  expect([origin.requests.length, origins["1.1"].requests.length]).toEqual([1, 0]);
});

it("carries HTTP/2 without TLS in a tunnel, from the first packet on", async () => {
  const seen = [];
  cleartext.on("request", (req, res) => seen.push(req.headers.authorization) && req.pipe(res));
  const { heard } = await rawAgent(plain, headers(1, head(plain)), data(1, "whole", END_STREAM));
  await until(() =>
    heard.some(({ id, flags, type }) => id === 1 && (flags & END_STREAM || type === frames.RST_STREAM)),
  );
  expect(heard.flatMap(({ type, payload }) => (type === frames.DATA ? payload : [])).join("")).toBe("whole");
  expect(seen).toEqual([`Bearer ${KEY}`]);
});

it("sends the origin a reset and no END_STREAM when an HTTP/1.1 agent leaves in mid-upload", async () => {
  raw.answer = (id) => Object.assign(raw, { id });
  const client = proxy.client();
  client
    .start(raw.url, { method: "POST" })
    .on("error", () => {})
    .write("half");
  const heard = () => raw.heard.filter(({ id }) => id === raw.id);
  await until(() => raw.heads === 1 && heard().some(({ type }) => type === frames.DATA));
  client.close();
  await until(() => heard().some(({ type }) => type === frames.RST_STREAM));
  expect(heard().filter(({ flags }) => flags & END_STREAM)).toEqual([]);
});

it.each([200, 204, 205, 304])("turns an HTTP/1.1 origin's untidy %i into valid HTTP/2", async (status) => {
  const origin = origins["1.1"];
  const large = "x".repeat(40_000);
  const lines = [
    "Connection: close, X-Hop",
    "X-Hop: 1",
    "Keep-Alive: timeout=5",
    "ETag: a",
    "ETag: b",
    "X-Padded: a \t",
    `X-Large: ${large}`,
    "Content-Length: 0",
  ];
  origin.handle = (req) => req.socket.end(`HTTP/1.1 ${status} Fine\r\n${lines.join("\r\n")}\r\n\r\n`);
  const answer = await requestHttp2(await proxy.client().http2(origin.url));
  expect(answer.headers).toMatchObject({ ":status": status, etag: "a, b", "x-padded": "a", "x-large": large });
  expect([answer.headers["x-hop"], origin.requests.length]).toEqual([undefined, 1]);
});

describe("an origin that interrupts", () => {
  const whole = (id, send) => send(headers(id, OK), data(id, "ok", END_STREAM));
  const post = () => proxy.request(raw.url, { method: "POST", body: "b" });

  it.each(CODES)("with code %i in mid-body never gives a clean end", async (code) => {
    raw.answer = (id, send) => send(headers(id, OK), data(id, "half\n"), reset(id, code));
    await expect(proxy.request(raw.url)).rejects.toThrow();
    const { heard } = await rawAgent(raw, headers(1, head(raw, "GET"), END_STREAM));
    const last = await until(() => heard.find(({ type }) => type === frames.RST_STREAM));
    expect(last.payload.readUInt32BE()).toBe(INTERNAL_ERROR);
    expect(heard.filter(({ id, flags }) => id === 1 && flags & END_STREAM)).toEqual([]);
    expect(raw.heads).toBe(2);
  });

  it.each(CODES.filter((code) => code !== REFUSED_STREAM))(
    "with code %i before its head is asked once",
    async (code) => {
      raw.answer = (id, send) => send(reset(id, code));
      expect([(await post()).code, raw.heads]).toEqual(["upstream_failed", 1]);
    },
  );

  it("by refusing the stream is asked again, but not for ever", async () => {
    raw.answer = (id, send) => (raw.heads === 2 ? whole(id, send) : send(reset(id, REFUSED_STREAM)));
    expect([(await post()).text, raw.heads]).toEqual(["ok", 2]);
    expect([(await post()).code, raw.heads]).toEqual(["upstream_failed", 6]);
  });

  it.each([NO_ERROR, INTERNAL_ERROR])("by GOAWAY %i is asked again for what it did not process", async (code) => {
    raw.answer = (id, send) => (raw.heads === 1 ? send(goaway(Math.max(0, id - 2), code)) : whole(id, send));
    expect([(await post()).text, raw.heads]).toEqual(["ok", 2]);
  });

  it("by GOAWAY finishes what it began, and gets the next request on a new connection", async () => {
    raw.answer = (id, send) => send(goaway(id, NO_ERROR)) && setTimeout(whole, 20, id, send);
    expect((await post()).text).toBe("ok");
    const before = raw.connections;
    expect([(await post()).text, raw.heads, raw.connections]).toEqual(["ok", 2, before + 1]);
  });

  it("by closing is not sent a POST twice", async () => {
    raw.answer = (id, send, socket) => (raw.heads === 1 ? whole(id, send) : socket.destroy());
    await post();
    expect([(await post()).code, raw.heads]).toEqual(["upstream_failed", 2]);
  });

  const large = (id) => [...Array(60).fill(data(id, "x".repeat(16_000))), data(id, "", END_STREAM)];

  it("by closing after a whole response loses a slow reader none of it", async () => {
    raw.answer = (id, _send, socket) => socket.end(Buffer.concat([headers(id, OK), ...large(id)]));
    const stream = (await proxy.client().http2(raw.url)).request();
    await once(stream, "response");
    await sleep(300);
    expect([(await buffer(stream)).length, raw.heads]).toEqual([960_000, 1]);
  });

  it.each([NO_ERROR, CANCEL])("an upload with a whole answer and code %i has that answer relayed", async (code) => {
    raw.answer = (id, send) => send(headers(id, { ":status": 413 }), ...large(id), reset(id, code));
    const stream = (await proxy.client().http2(raw.url)).request({ ":method": "POST" });
    stream.write("first");
    const [answer] = await once(stream, "response");
    await sleep(100);
    stream.write("second");
    await sleep(100);
    const chunks = [];
    await once(
      stream.on("data", (chunk) => chunks.push(chunk)),
      "end",
    );
    expect([answer[":status"], Buffer.concat(chunks).length, raw.heads]).toEqual([413, 960_000, 1]);
  });
});
