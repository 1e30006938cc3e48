import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { gzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { readAnswer, startProxy, talk, until } from "../support/index.ts";
import { auditText, head, logged, REFUSAL_END, startScriptedOrigin } from "../support/scripted.ts";

const api = await startScriptedOrigin();
const plain = await startScriptedOrigin({ host: "plain.test", protocol: "http" });
const live = await startScriptedOrigin({ host: "live.test", streaming: true });
const credential = "key";
const proxy = await startProxy({
  env: { KEY: "sk-live-7c1d9e42ab" },
  rules: {
    credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
    rules: [api.rule({ credential }), plain.rule(), live.rule({ credential })],
    deny: [{ origin: api.url, paths: ["/shut"] }],
  },
});
const HOST = `Host: ${api.authority}`;
const LOGIN = `Proxy-Authorization: ${proxy.client().authorization}`;
const inTunnel = async (bytes, end = undefined) => talk(await proxy.client().tunnel(api.url), bytes, end);
const bare = async (bytes, end = undefined) => talk(await proxy.client().socket(), bytes, end);
/** Has the origin answer with exactly these bytes, and close. */
const answerRaw = (origin, bytes) => {
  origin.handle = (req) => req.socket.end(bytes, "latin1");
};

describe("getting through", () => {
  it("keeps the socket usable after asking for a login, however often", async () => {
    const socket = await proxy.client().socket();
    for (let i = 0; i < 15; i++) {
      const challenge = await talk(socket, head(`CONNECT ${api.authority}`, HOST), REFUSAL_END);
      expect(challenge).toMatch(/^HTTP\/1.1 407 .*Proxy-Authenticate: Basic/s);
    }
    expect(await talk(socket, head(`CONNECT ${api.authority}`, HOST, LOGIN), /\r\n\r\n/)).toMatch(/^HTTP\/1.1 200/);
    await talk(tls.connect({ socket, servername: api.host, ca: proxy.ca }), head("GET /", HOST), /ok$/);
    expect(api.lines()).toEqual(["GET /"]);
    expect(proxy.output).not.toContain("Warning");
  });

  it("never answers a refused CONNECT with 200, as it would a gRPC call", async () => {
    const answer = await bare(head(`CONNECT ${api.authority}`, "Content-Type: application/grpc"), /\r\n\r\n/);
    expect(answer).toMatch(/^HTTP\/1.1 407/);
  });

  it("sends an absolute https URL over TLS, and plain HTTP in a tunnel as http", async () => {
    await proxy.request(`${api.url}/a`, { via: "absolute" });
    await proxy.request(`${plain.url}/b`, { via: "tunnel" });
    expect([api.lines(), plain.lines()]).toEqual([["GET /a"], ["GET /b"]]);
  });

  it("loses no byte of a TLS hello that comes with the CONNECT", async () => {
    const socket = await proxy.client().socket();
    let connect = head(`CONNECT ${api.authority}`, HOST, LOGIN);
    const wire = new Duplex({
      read() {},
      write(bytes, _encoding, done) {
        socket.write(Buffer.concat([Buffer.from(connect), bytes]), done);
        connect = "";
      },
    });
    socket.once("data", (first) => {
      wire.push(first.subarray(first.indexOf("\r\n\r\n") + 4));
      socket.on("data", (bytes) => wire.push(bytes));
    });
    await talk(tls.connect({ socket: wire, servername: api.host, ca: proxy.ca }), head("GET /", HOST), /ok$/);
    expect(api.lines()).toEqual(["GET /"]);
  });

  it("gives a readable refusal for a host of over 64 characters", async () => {
    expect((await proxy.request(`https://${"a".repeat(60)}.${"b".repeat(60)}.test/`)).code).toBe("no_rule");
  });

  it.each([
    ["no body", [], "", ""],
    ["a body", ["Content-Length: 3"], "abc", "abc"],
    ["a chunked body", ["Transfer-Encoding: chunked"], "3\r\nabc\r\n0\r\n\r\n", "abc"],
  ])("ignores an offer of h2c on a request with %s", async (_, framing, bytes, body) => {
    const offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"];
    expect(await bare(head(`POST ${plain.url}/`, LOGIN, ...offer, ...framing) + bytes, /ok$/)).toMatch(
      /^HTTP\/1.1 200/,
    );
    expect(plain.requests.map((seen) => [seen.body, seen.headers.upgrade])).toEqual([[body, undefined]]);
  });
});

describe("requests", () => {
  it.each(["/@scope%2fname", "//a", "/a?", "/?q=a+b%20c&q=[1]", "/%7e/{a}|b"])("sends %s as it is", async (path) => {
    for (const via of ["tunnel", "absolute"]) await proxy.request(api.url + path, { via });
    expect(api.lines()).toEqual([`GET ${path}`, `GET ${path}`]);
  });

  it("passes on vendor headers and repeats, in their order, case and bytes", async () => {
    const sent = ["anthropic-version", "1", "X-Amz-Date", "2", "X-Twice", "a", "X-CSRF-Token", "\xe9", "x-twice", "b"];
    const lines = sent.flatMap((name, i) => (i % 2 ? [] : `${name}: ${sent[i + 1]}`));
    await inTunnel(head("GET /", HOST, ...lines), /ok$/);
    expect(api.requests.map(({ rawHeaders }) => rawHeaders.slice(4, 14))).toEqual([sent]);
  });

  it.each([
    ["PUT", 3_000_000, "content-length", "3000000"],
    ["POST", 0, "content-length", "0"],
    ["DELETE", 5, "content-length", "5"],
    ["POST", 100_000, "transfer-encoding", "chunked"],
  ])("keeps the framing of a %s of %i bytes", async (method, size, name, value) => {
    const body = randomBytes(size);
    await proxy.request(api.url, { method, body, headers: { [name]: value } });
    expect(api.requests.map(({ headers, bytes }) => [headers[name], bytes.equals(body)])).toEqual([[value, true]]);
  });

  it("invites an allowed upload, and refuses another before it starts", async () => {
    const expecting = (path) => head(`PUT ${path}`, HOST, "Expect: 100-continue", "Content-Length: 3");
    expect(await inTunnel(expecting("/shut"), REFUSAL_END)).toMatch(/^HTTP\/1.1 403/);
    const tunnel = await proxy.client().tunnel(api.url);
    expect(await talk(tunnel, expecting("/a"), /\r\n\r\n/)).toMatch(/^HTTP\/1.1 100/);
    await talk(tunnel, "abc", /ok$/);
    expect(api.requests.map(({ url, body }) => [url, body])).toEqual([["/a", "abc"]]);
  });

  it.each([
    ["a length and chunks", head("POST /", HOST, "Content-Length: 5", "Transfer-Encoding: chunked")],
    ["two lengths", head("POST /", HOST, "Content-Length: 0", "Content-Length: 5")],
    ["two Host headers", head("GET /", HOST, HOST)],
    ["another transfer coding", head("POST /", HOST, "Transfer-Encoding: gzip, chunked")],
    ["a folded header", head("GET /", HOST, "A: b", " c")],
    ["a space before a colon", head("GET /", HOST, "A : b")],
    ["bare line feeds", `GET / HTTP/1.1\n${HOST}\n\n`],
    ["a tunnel in a tunnel", head(`CONNECT ${api.authority}`, LOGIN)],
    ["no HTTP at all", "\x00\x01 hello\r\n\r\n"],
  ])("refuses and logs %s", async (_, bytes) => {
    const answer = await inTunnel(bytes, REFUSAL_END);
    const { code, id } = JSON.parse(answer.slice(answer.indexOf("{")));
    expect([code, api.lines()]).toEqual(["bad_request", []]);
    await until(() => auditText(proxy).includes(`"${id}"`));
  });

  it("does not take a refused body for the next request", async () => {
    const body = head("GET /smuggled", HOST).repeat(20_000);
    const refused = head("POST /shut", HOST, `Content-Length: ${body.length}`) + body;
    const answers = await inTunnel(refused + head("GET /next", HOST), /ok$/);
    expect([answers.match(/HTTP\/1.1 \d+/g), api.lines()]).toEqual([["HTTP/1.1 403", "HTTP/1.1 200"], ["GET /next"]]);
  });

  it("answers pipelined requests in order", async () => {
    api.handle = (req, res) => setTimeout(() => res.end(`<${req.url}>`), req.url === "/1" ? 50 : 0);
    const answers = await inTunnel(head("GET /1", HOST) + head("GET /2", HOST), /<\/2>$/);
    expect([answers.match(/<.*?>/g), api.requests.length]).toEqual([["</1>", "</2>"], 2]);
  });
});

describe("responses", () => {
  it.each([
    ["HEAD", 200, "1234"],
    ["GET", 304, "1234"],
    ["GET", 204, undefined],
  ])("ends the answer to %s with %i at its head", async (method, status, length) => {
    api.handle = (_req, res) => res.writeHead(status, length ? { "content-length": length } : {}).end();
    for (const _ of [1, 2]) {
      const answer = await proxy.request(api.url, { method });
      expect([answer.status, answer.headers["content-length"], answer.text]).toEqual([status, length, ""]);
    }
    expect(api.requests).toHaveLength(2);
  });

  it("comes to no harm from interim answers", async () => {
    api.handle = (_req, res) => {
      res.writeContinue();
      res.writeEarlyHints({ link: "</a>; rel=preload" });
      res.writeContinue();
      res.end("final");
    };
    expect([(await proxy.request(api.url)).text, api.requests.length]).toEqual(["final", 1]);
  });

  it("leaves a gzipped archive its bytes", async () => {
    const archive = gzipSync(randomBytes(300_000));
    api.handle = (_req, res) => res.setHeader("content-encoding", "gzip").end(archive);
    const { body, headers } = await proxy.request(api.url);
    expect([body.equals(archive), headers["content-encoding"]]).toEqual([true, "gzip"]);
  });

  it("relays a 401 with its challenge, once", async () => {
    api.handle = (_req, res) => res.writeHead(401, { "www-authenticate": 'Bearer realm="a"' }).end();
    const { status, headers } = await proxy.request(api.url);
    expect([status, headers["www-authenticate"], api.requests.length]).toEqual([401, 'Bearer realm="a"', 1]);
  });

  it("relays 40 KiB of headers, and bytes above 0x7f", async () => {
    const [big, high] = ["x".repeat(40 * 1024), "attachment; filename=caf\xc3\xa9\xff"];
    answerRaw(api, `HTTP/1.1 200 OK\r\nContent-Length: 2\r\nBig: ${big}\r\nContent-Disposition: ${high}\r\n\r\nok`);
    expect((await proxy.request(api.url)).headers).toMatchObject({ big, "content-disposition": high });
  });

  it("keeps back what would lead the agent round Postern, or pass for it", async () => {
    const headers = { "alt-svc": 'h3=":443"', "proxy-status": "postern; error=x", connection: "x-hop", "x-hop": "1" };
    api.handle = (_req, res) => res.writeHead(200, headers).end();
    expect((await proxy.request(api.url)).rawHeaders.join()).not.toMatch(/alt-svc|proxy-status|x-hop/i);
  });

  it("relays trailers", async () => {
    answerRaw(
      api,
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nSum: 1\r\nSet-Cookie: a=1\r\n\r\n",
    );
    expect((await proxy.request(api.url)).trailers).toEqual({ sum: "1" });
  });

  it("flushes the head and each event before the next is written", async () => {
    let stream = null;
    api.handle = (_req, res) => {
      stream = res.writeHead(200, { "content-type": "text/event-stream" });
      res.flushHeaders();
    };
    const events = await proxy.client().open(api.url);
    for (const event of ["data: 1\n\n", "data: 2\n\n"]) {
      stream.write(event);
      expect(String(await once(events, "data"))).toBe(event);
    }
  });

  it.each([
    ["a length", "Content-Length: 100\r\n\r\nhalf\n"],
    ["chunks", "Transfer-Encoding: chunked\r\n\r\n5\r\nhalf\n\r\n"],
    ["a length, from an origin that meant to close", "Connection: close\r\nContent-Length: 100\r\n\r\nhalf\n"],
    [
      "chunks, from an origin that meant to close",
      "Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nha\r\n",
    ],
  ])("never ends cleanly a body with %s that broke off", async (_, rest) => {
    for (const origin of [api, plain]) {
      answerRaw(origin, `HTTP/1.1 200 OK\r\n${rest}`);
      expect(
        await proxy.request(origin.url).then(
          ({ status }) => status,
          ({ code }) => code,
        ),
      ).toBe("ECONNRESET");
      expect(origin.requests).toHaveLength(1);
    }
  });

  it.each(["close", "keep-alive"])("resets an HTTP/1.0 client (%s) whose body broke off", async (wish) => {
    let upstream = null;
    plain.handle = (req, res) => res.write("half", () => (upstream = req.socket));
    const socket = await proxy.client().socket();
    await talk(socket, `GET ${plain.url}/ HTTP/1.0\r\n${LOGIN}\r\nConnection: ${wish}\r\n\r\n`, /half$/);
    upstream.destroy();
    await expect(once(socket.resume(), "end")).rejects.toMatchObject({ code: "ECONNRESET" });
  });

  it("reads to its end a large body that only the close ends", async () => {
    answerRaw(plain, `HTTP/1.1 200 OK\r\n\r\n${"x".repeat(3_000_000)}`);
    const res = await proxy.client().open(plain.url);
    await sleep(100);
    expect((await readAnswer(res)).body.length).toBe(3_000_000);
  });

  it("gives the agent a 413 that the origin sent as it closed during the upload", async () => {
    const tooLarge = "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno";
    live.handle = ({ socket }) => socket.end(tooLarge, () => socket.destroy());
    const answer = await proxy.client().request(live.url, { method: "PUT", body: Buffer.alloc(20_000_000) });
    expect([answer.status, answer.text, live.requests.length]).toEqual([413, "no", 1]);
  });
});

describe("connections", () => {
  it.each([
    ["GET", undefined, 200, 2],
    ["PUT", "data", 200, 2],
    ["POST", "data", 502, 1],
    ["PUT", "x".repeat(2_000_000), 502, 1],
  ])(
    "sends again only what is safe when a pooled socket closes under a %s (%#)",
    async (method, body, status, times) => {
      await proxy.request(api.url);
      api.requests.length = 0;
      api.handle = (req, res) => (api.requests.length === 1 ? req.socket.destroy() : res.end());
      expect((await proxy.request(api.url, { method, body })).status).toBe(status);
      expect(api.requests.map((seen) => seen.body.length)).toEqual(Array(times).fill(body?.length ?? 0));
    },
  );

  it("sends a POST once after the origin closed its idle sockets", async () => {
    await proxy.request(api.url);
    await Promise.all([...api.sockets].map((socket) => once(socket.destroy(), "close")));
    await proxy.request(plain.url);
    expect((await proxy.request(api.url, { method: "POST", body: "a" })).status).toBe(200);
    expect(api.lines()).toEqual(["GET /", "POST /"]);
  });

  const stages = {
    "in the upload": [["Content-Length: 10"], () => {}],
    "before the head": [["Content-Length: 1"], () => {}],
    "in the body": [["Content-Length: 1"], (res) => res.write("part\n")],
  };
  const cases = Object.keys(stages).flatMap((stage) =>
    ["end", "destroy", "resetAndDestroy"].map((how) => [how, stage]),
  );
  it.each(cases)("cancels upstream when the agent does %s %s", async (how, stage) => {
    const [framing, answer] = stages[stage];
    const reached = new Promise((resolve) => {
      live.handle = (req, res) => resolve([req.socket, answer(res)]);
    });
    const socket = await proxy.client().tunnel(live.url, { tls: false });
    const secure = tls.connect({ socket, servername: live.host, ca: proxy.ca }).on("error", () => {});
    secure.resume().write(`${head("POST /", `Host: ${live.authority}`, ...framing)}a`);
    const [upstream] = await reached;
    (how === "resetAndDestroy" ? socket : secure)[how]();
    await until(() => upstream.destroyed && secure.destroyed);
    expect(live.requests).toHaveLength(1);
  });

  const PIECE = Buffer.alloc(1 << 20, "a\n");
  const PIECES = 96;
  /** Writes all the pieces as the sink takes them, and resolves once that has stalled or ended. */
  async function writeUntilStalled(sink) {
    let written = 0;
    void (async () => {
      for (; written < PIECES; written++) if (!sink.write(PIECE)) await once(sink, "drain");
      sink.end();
    })();
    for (let before = -1; before !== written; await sleep(300)) before = written;
    return written;
  }
  async function sizeOf(stream) {
    let size = 0;
    for await (const piece of stream) size += piece.length;
    return size;
  }

  it("holds a fast origin back for a slow agent", async () => {
    let stalled = null;
    live.handle = (_req, res) => (stalled = writeUntilStalled(res));
    const res = await proxy.client().open(live.url);
    expect(await stalled).toBeLessThan(PIECES / 2);
    expect(await sizeOf(res)).toBe(PIECES * PIECE.length);
  });

  it("holds a fast agent back for a slow origin", async () => {
    const reached = new Promise((resolve) => {
      live.handle = (req, res) => resolve([req, res]);
    });
    const upload = proxy.client().start(live.url, { method: "PUT" });
    const stalled = writeUntilStalled(upload);
    const [req, res] = await reached;
    expect(await stalled).toBeLessThan(PIECES / 2);
    expect(await sizeOf(req)).toBe(PIECES * PIECE.length);
    res.end();
    await once(upload, "response");
  });

  it("has met no fault of its own in all of this", async () => {
    await proxy.request(`${api.url}/last`);
    await logged(proxy, "/last");
    expect(proxy.log.filter(({ level }) => level === "error")).toEqual([]);
  });
});

it.each([
  ["a CONNECT", () => head(`CONNECT ${plain.authority}`, LOGIN)],
  ["a malformed request", () => "BAD\r\n\r\n"],
])("gives no pipelined request the answer to %s behind it", async (_, last) => {
  const refused = head(`GET ${plain.url}/`, `Host: ${plain.authority}`);
  const socket = await proxy.client().socket();
  let heard = "";
  socket
    .on("data", (bytes) => {
      heard += bytes;
    })
    .resume();
  socket.write(refused + refused + last());
  await until(() => socket.readableEnded || socket.destroyed);
  expect(heard).not.toMatch(/HTTP\/1.1 (?!407)/);
  expect(plain.requests).toEqual([]);
});

it("does not pass off as whole a body that was reset after an empty Transfer-Encoding", async () => {
  plain.handle = ({ socket }) => socket.write("HTTP/1.1 200 OK\r\nTransfer-Encoding: \r\n\r\npart");
  const response = await proxy.client().open(plain.url);
  for (const socket of plain.sockets) socket.resetAndDestroy();
  await expect(readAnswer(response)).rejects.toThrow();
  expect(plain.requests).toHaveLength(1);
});
