import { once } from "node:events";
import grpc from "@grpc/grpc-js";
import { beforeEach, expect, it, vi } from "vitest";
import { startGrpcOrigin } from "../support/grpc.ts";
import { cleanUp, until } from "../support/index.ts";
import { KEY, STARS, startKeyedProxy } from "../support/stage.ts";

const { status } = grpc;
const GZIP = { "grpc.default_compression_algorithm": grpc.compressionAlgorithms.gzip };
const metadata = (fields) => grpc.Metadata.fromHttp2Headers(fields);
const echo = (call, done) => done(null, call.request);

const [api, zipping, closed] = await Promise.all([
  startGrpcOrigin("api.test"),
  startGrpcOrigin("zip.test", GZIP),
  startGrpcOrigin("closed.test"),
]);
const proxy = await startKeyedProxy([api, zipping].map((origin) => origin.rule({ credential: "key" })));
vi.stubEnv("grpc_proxy", (await proxy.variables()).HTTPS_PROXY);
const client = connect(api);
beforeEach(() => {
  api.calls.length = 0;
});

function connect(origin, options = {}) {
  const made = new origin.Notes(origin.authority, grpc.credentials.createSsl(Buffer.from(proxy.ca)), options);
  cleanUp(() => made.close());
  return made;
}

function one(text, { via = client, fields = {}, ...options } = {}) {
  return new Promise((resolve) =>
    via.One({ text }, metadata(fields), options, (error, note) => resolve(error ?? note)),
  );
}

const calledOnce = (origin = api) => expect(origin.calls.map((call) => call.authorization)).toEqual([`Bearer ${KEY}`]);

it("carries a unary call with the credential in place of the caller's", async () => {
  api.handle = echo;
  const text = "x".repeat(2 << 20);
  expect(await one(text, { fields: { authorization: "Bearer mine", tenant: "7" } })).toEqual({ text });
  expect(api.calls[0].tenant).toBe("7");
  calledOnce();
});

it("carries a stream up", async () => {
  api.handle = async (call, done) => done(null, { text: (await call.toArray()).map(({ text }) => text).join() });
  const answer = await new Promise((resolve) => {
    const call = client.Up((error, note) => resolve(error ?? note));
    for (const text of "abc") call.write({ text });
    call.end();
  });
  expect(answer).toEqual({ text: "a,b,c" });
  calledOnce();
});

it("carries a stream down, and its trailers", async () => {
  const notes = Array.from({ length: 500 }, (_, i) => ({ text: String(i).repeat(2000) }));
  api.handle = (call) => {
    for (const note of notes) call.write(note);
    call.end(metadata({ count: "500" }));
  };
  const call = client.Down({});
  const [received, [end]] = await Promise.all([call.toArray(), once(call, "status")]);
  expect([received, end.code, end.metadata.get("count")]).toEqual([notes, status.OK, ["500"]]);
  calledOnce();
});

it("lets both sides take turns, and masks their messages", async () => {
  api.handle = (call) => call.on("data", ({ text }) => call.write({ text: text + KEY })).on("end", () => call.end());
  const call = client.Both();
  for (const text of "abc") {
    call.write({ text });
    expect(await once(call, "data")).toEqual([{ text: text + STARS }]);
  }
  expect((await once(call.end(), "status"))[0].code).toBe(status.OK);
  calledOnce();
});

it("keeps a status that comes with no message, and masks it", async () => {
  api.handle = (_call, done) => done({ code: status.NOT_FOUND, details: `no ${KEY}` });
  expect(await one("")).toMatchObject({ code: status.NOT_FOUND, details: `no ${STARS}` });
  calledOnce();
});

it("passes a deadline on", async () => {
  let deadline = Number.POSITIVE_INFINITY;
  api.handle = (call) => {
    deadline = call.getDeadline();
  };
  expect((await one("", { deadline: Date.now() + 1000 })).code).toBe(status.DEADLINE_EXCEEDED);
  expect(deadline).toBeLessThan(Date.now() + 1000);
  calledOnce();
});

it.each(["Down", "Both"])("passes the cancellation of %s on", async (method) => {
  let served = { cancelled: false };
  api.handle = (call) => {
    served = call;
    call.write({ text: "first" });
  };
  const call = (method === "Down" ? client.Down({}) : client.Both()).on("error", () => {});
  await once(call, "data");
  call.cancel();
  await until(() => served.cancelled);
  calledOnce();
});

it("carries compressed messages, and asks for none back", async () => {
  zipping.handle = echo;
  expect(await one("x".repeat(9999), { via: connect(zipping, GZIP) })).toEqual({ text: "x".repeat(9999) });
  zipping.calls.length = 0;
  expect(await one(KEY.repeat(9), { via: connect(zipping, GZIP) })).toEqual({ text: STARS.repeat(9) });
  calledOnce(zipping);
});

it("refuses with a status that the client can read", async () => {
  const error = await one("", { via: connect(closed) });
  expect([error.code, error.details, closed.calls]).toEqual([
    status.PERMISSION_DENIED,
    expect.stringMatching(/^postern no_rule: /),
    [],
  ]);
});
