import { randomBytes } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { Duplex } from "node:stream";
import tls from "node:tls";
import { expect, it } from "vitest";
import { readAnswer, startOrigin, startProxy, until } from "../support/index.ts";
import { cleanUp } from "../support/scratch.ts";

const BAD_RECORD = Buffer.concat([Buffer.from([23, 3, 3, 0, 32]), randomBytes(32)]);

it("closes and logs a tunnel whose agent sends a record that does not decrypt", async () => {
  const api = await startOrigin();
  const proxy = await startProxy({ rules: [api.rule()] });
  const raw = await proxy.client().tunnel(api.url, { tls: false });
  const carrier = new Duplex({ read() {}, write: (bytes, _encoding, done) => void raw.write(bytes, done) });
  raw.on("data", (bytes) => carrier.push(bytes)).resume();
  const secure = tls.connect({ socket: carrier, servername: api.host, ca: proxy.ca }).on("error", () => {});
  await once(secure, "session");

  // The client hears no alert, so only Postern can end the connection.
  raw.removeAllListeners("data").write(BAD_RECORD);
  await until(() => raw.readableEnded || raw.destroyed);
  const logged = await until(async () => (await proxy.exchanges("--code", "bad_request"))[0]);
  expect(logged.reason).toMatch(/TLS broke/);
  expect(api.requests).toEqual([]);
});

it("lets no agent renegotiate", async () => {
  const api = await startOrigin();
  const proxy = await startProxy({ rules: [api.rule()] });
  const secure = (await proxy.client().tunnel(api.url, { maxVersion: "TLSv1.2" })).resume();
  const result = await new Promise((resolve) => secure.on("error", resolve).renegotiate({}, resolve));
  expect(result?.code).toMatch(/NO_RENEGOTIATION/);
});

it.each(["https", "h2"])("cuts off the answer of an %s origin whose record does not decrypt", async (protocol) => {
  const api = await startOrigin((_req, res) => res.writeHead(200).write("start\n"), { protocol });
  const relay = net.createServer();
  await once(relay.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => relay.close());
  const url = `https://${api.host}:${relay.address().port}`;
  const proxy = await startProxy({ rules: [api.rule({ origin: url })] });

  const opening = proxy.client().open(url);
  const [toProxy] = await once(relay, "connection");
  const toOrigin = net.connect(api.port, "127.0.0.1").on("error", () => {});
  toProxy
    .on("error", () => {})
    .pipe(toOrigin)
    .pipe(toProxy);
  const response = await opening;
  // The origin hears no alert, so only Postern can end the connection.
  toProxy.unpipe(toOrigin).resume().write(BAD_RECORD);
  await expect(readAnswer(response)).rejects.toThrow();
  await until(() => toProxy.readableEnded || toProxy.destroyed);
  expect(api.requests).toHaveLength(1);
});
