import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import zlib from "node:zlib";
import { describe, expect, it } from "vitest";
import { until } from "../support/index.ts";
import { KEY, STARS, startKeyedProxy, startSharedOrigin } from "../support/stage.ts";

const CODINGS = [
  ["gzip", zlib.gzipSync, zlib.createGzip, zlib.createGunzip],
  ["deflate", zlib.deflateSync, zlib.createDeflate, zlib.createInflate],
  ["br", zlib.brotliCompressSync, zlib.createBrotliCompress, zlib.createBrotliDecompress],
  ...(zlib.zstdCompressSync
    ? [["zstd", zlib.zstdCompressSync, zlib.createZstdCompress, zlib.createZstdDecompress]]
    : []),
];

const api = await startSharedOrigin();
const open = await startSharedOrigin({ host: "open.test" });
const proxy = await startKeyedProxy([api.rule({ credential: "key" }), open.rule()]);

/** Has the origin give one answer, and checks that it was asked once, with the credential. */
async function fetchEcho(body, headers = {}, { status = 200, path = "/", asking = {} } = {}) {
  api.requests.length = 0;
  api.handle = (_req, res) =>
    res.writeHead(status, { "content-length": Buffer.byteLength(body), ...headers }).end(body);
  try {
    return await proxy.request(api.url + path, { headers: asking });
  } finally {
    expect(api.requests.map((seen) => seen.headers.authorization)).toEqual([`Bearer ${KEY}`]);
  }
}

/** Opens a response that the test writes itself. `heard()` is what the agent has so far. */
async function openStream(headers, decoder = undefined) {
  const origin = new Promise((resolve) => {
    api.handle = (_req, res) => resolve(res.writeHead(200, headers)) ?? res.flushHeaders();
  });
  const answer = await proxy.usualClient.open(api.url);
  let heard = "";
  (decoder ? answer.pipe(decoder) : answer).on("data", (chunk) => {
    heard += chunk.toString("latin1");
  });
  expect(api.requests).toHaveLength(1);
  return { res: await origin, answer: answer.on("error", () => {}), heard: () => heard };
}

it("masks the status line, headers, body and trailers, and logs that", async () => {
  api.handle = (req, res) => {
    const echo = req.headers.authorization;
    res.writeHead(302, echo, { location: `/next?key=${encodeURIComponent(KEY)}`, "x-echo": echo });
    res.addTrailers({ "x-last": echo });
    res.end(JSON.stringify({ echo }));
  };
  const answer = await proxy.usualClient.open(`${api.url}/debug`);
  const body = (await answer.toArray()).join("");
  const masked = `Bearer ${STARS}`;
  expect([answer.statusMessage, answer.headers["x-echo"], JSON.parse(body).echo, answer.trailers["x-last"]]).toEqual(
    Array(4).fill(masked),
  );
  expect(answer.headers.location).toMatch(/^\/next\?key=\*+$/);
  expect(api.requests).toHaveLength(1);
  expect((await proxy.exchanges()).find(({ url }) => url.endsWith("/debug")).echo).toBe("masked");
});

it("masks long HttpOnly cookies that it sent, and no others", async () => {
  const [hidden, readable] = ["h", "r"].map((letter) => `${letter.repeat(4)}0123456789abcdef`);
  const cookies = [`a=${hidden}; HttpOnly`, `b=${readable}`, "c=short; HttpOnly"].map((line) => `${line}; Path=/jar`);
  await fetchEcho("", { "set-cookie": cookies });
  const sent = `a=${hidden}; b=${readable}; c=short`;
  expect((await fetchEcho(sent, {}, { path: "/jar" })).text).toBe(sent.replace(hidden, "*".repeat(20)));
  expect(api.requests[0].headers.cookie).toBe(sent);
});

it("passes a large clean body byte for byte", async () => {
  const body = randomBytes(8 << 20);
  expect((await fetchEcho(body)).body.equals(body)).toBe(true);
});

it("offers only codings that it can read, and refuses any other", async () => {
  const answer = await fetchEcho(
    "?",
    { "content-encoding": "lzma" },
    { asking: { "accept-encoding": "lzma, gzip;q=0.5, *" } },
  );
  expect([answer.code, api.requests[0].headers["accept-encoding"]]).toEqual(["upstream_failed", "gzip;q=0.5"]);
  const twice = zlib.gzipSync(zlib.gzipSync(KEY));
  expect((await fetchEcho(twice, { "content-encoding": "gzip, gzip" })).code).toBe("upstream_failed");
});

it("leaves codings alone at an origin that has no secret", async () => {
  open.handle = (_req, res) => res.writeHead(200, { "content-encoding": "lzma" }).end("?");
  expect((await proxy.request(open.url, { headers: { "accept-encoding": "lzma" } })).text).toBe("?");
  expect(open.requests.map(({ headers }) => headers["accept-encoding"])).toEqual(["lzma"]);
});

describe("a range", () => {
  const ranged = (body, start, headers) =>
    fetchEcho(
      body,
      { "content-range": `bytes ${start}-${start + body.length - 1}/9999`, ...headers },
      { status: 206, asking: { range: `bytes=${start}-`, "accept-encoding": "gzip" } },
    );
  const gzip = { "content-encoding": "gzip" };

  it("is asked for uncompressed, and keeps its length when masked", async () => {
    expect(await ranged(`a${KEY}z`, 100)).toMatchObject({ status: 206, text: `a${STARS}z` });
    expect(api.requests[0].headers).toMatchObject({ range: "bytes=100-", "accept-encoding": "identity" });
  });

  it("of compressed bytes passes only if it starts at the beginning and is clean", async () => {
    const start = zlib.gzipSync(randomBytes(500)).subarray(0, 200);
    expect((await ranged(start, 0, gzip)).body).toEqual(start);
    expect((await ranged(start, 100, gzip)).code).toBe("upstream_failed");
    expect((await ranged(zlib.gzipSync(KEY.repeat(3)), 0, gzip)).code).toBe("upstream_failed");
  });
});

describe.each(CODINGS)("under %s", (coding, encode, createEncoder, createDecoder) => {
  const encoded = { "content-encoding": coding };

  it("passes clean bodies byte for byte, small and large", async () => {
    for (const body of [encode("clean"), encode(randomBytes(300_000)), Buffer.alloc(0)]) {
      const answer = await fetchEcho(body, encoded);
      expect([answer.body.equals(body), answer.headers["content-encoding"]]).toEqual([true, coding]);
    }
  });

  it("masks a small body, and sends it decoded", async () => {
    const answer = await fetchEcho(encode(`a ${KEY} z`), encoded);
    expect([answer.text, answer.headers["content-encoding"]]).toEqual([`a ${STARS} z`, undefined]);
  });

  it("cuts a large body off", async () => {
    await expect(fetchEcho(encode(Buffer.concat([randomBytes(300_000), Buffer.from(KEY)])), encoded)).rejects.toThrow();
  });

  it("passes each event on before the next is written, and stops at a secret", async () => {
    const { res, answer, heard } = await openStream(encoded, createDecoder());
    const encoder = createEncoder();
    encoder.pipe(res);
    const send = (text) => encoder.write(text, () => encoder.flush());
    for (const event of ["data: 1\n\n", "data: 2\n\n"]) {
      send(event);
      await until(() => heard().endsWith(event));
    }
    send(`data: ${KEY.slice(0, 15)}`);
    await sleep(30);
    send(`${KEY.slice(15)}\n\n`);
    await until(() => answer.destroyed);
    expect([heard(), answer.complete]).toEqual(["data: 1\n\ndata: 2\n\n", false]);
  });
});

it("refuses damaged data, and never turns a truncated body into a whole one", async () => {
  const gzip = { "content-encoding": "gzip" };
  expect((await fetchEcho("not gzip", gzip)).code).toBe("upstream_failed");
  const truncated = zlib.gzipSync(KEY + randomBytes(500).toString("hex")).subarray(0, -100);
  await expect(fetchEcho(truncated, gzip)).rejects.toThrow();
});

it("finds a secret at the end of a bomb, and lets the agent leave in the middle", async () => {
  const member = zlib.gzipSync(Buffer.alloc(16 << 20));
  const bomb = Buffer.concat([...Array(8).fill(member), zlib.gzipSync(KEY)]);
  api.handle = (_req, res) =>
    res.writeHead(200, { "content-encoding": "gzip", "content-length": bomb.length }).end(bomb);
  const answer = await proxy.usualClient.open(`${api.url}/bomb`);
  await once(answer, "readable");
  answer.destroy();
  const logged = await until(async () =>
    (await proxy.exchanges()).find(({ url, outcome }) => url.endsWith("/bomb") && outcome === "abandoned"),
  );
  expect([logged.echo, api.requests.length]).toEqual(["masked", 1]);
});

it("passes each server-sent event on at once, and masks a secret that spans chunks", async () => {
  const { res, heard } = await openStream({ "content-type": "text/event-stream" });
  res.write(`data: 1\n\ndata: ${KEY.slice(0, 9)}`);
  await until(() => heard() === "data: 1\n\n");
  res.write(`${KEY.slice(9)}\n\n`);
  await until(() => heard().endsWith("*\n\n"));
  expect(heard()).toBe(`data: 1\n\ndata: ${STARS}\n\n`);
});

it("ends a long poll at once, though it has no line end", async () => {
  const { res, answer, heard } = await openStream({ "content-type": "application/json" });
  res.end('{"news":1}');
  await once(answer, "end");
  expect(heard()).toBe('{"news":1}');
});

it.each([
  ["application/grpc-web+proto", `\x80\0\0\0${String.fromCharCode(KEY.length)}`],
  ["application/connect+json", `\x02\0\0\0${String.fromCharCode(KEY.length)}`],
  ["application/vnd.amazon.eventstream", `\0\0\0${String.fromCharCode(KEY.length + 8)}\0\0\0\0`],
])("passes each message of %s on at once, masked", async (type, prefix) => {
  const { res, heard } = await openStream({ "content-type": type });
  res.write(prefix + KEY, "latin1");
  await until(() => heard().length === prefix.length + KEY.length);
  expect(heard()).toBe(prefix + STARS);
});
