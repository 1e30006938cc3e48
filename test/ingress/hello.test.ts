import { Duplex } from "node:stream";
import tls from "node:tls";
import fc from "fast-check";
import { expect, it } from "vitest";
import { LARGEST_HELLO, readHello } from "../../src/ingress/hello.ts";

const check = (...parts) => fc.assert(fc.property(...parts), { seed: 3, numRuns: 500 });

/** The first record that OpenSSL writes. */
function helloFor(servername) {
  return new Promise((resolve) => {
    tls.connect({ servername, socket: new Duplex({ read() {}, write: (bytes) => resolve(Buffer.from(bytes)) }) });
  });
}

function inRecords(hello, size) {
  const records = [];
  for (let at = 5; at < hello.length; at += size) {
    const part = hello.subarray(at, at + size);
    records.push(Buffer.from([22, 3, 1, part.length >> 8, part.length & 255]), part);
  }
  return Buffer.concat(records);
}

const hello = await helloFor("api.test");

it("reads the name however the hello is cut into records, and waits for all of it", () =>
  check(fc.integer({ min: 32, max: 2000 }), fc.nat(), fc.uint8Array(), (size, cut, after) => {
    const bytes = inRecords(hello, size);
    expect(readHello(Buffer.concat([bytes, after]))).toEqual({ names: ["api.test"] });
    expect(readHello(bytes.subarray(0, cut % bytes.length))).toBe("incomplete");
  }));

it("finds no name in a hello that has none", async () => {
  expect(readHello(await helloFor(""))).toEqual({ names: [] });
});

it("never throws on a damaged hello, and gives only names that are in it", () =>
  check(fc.array(fc.tuple(fc.nat(hello.length - 1), fc.nat(255))), (changes) => {
    const bytes = Buffer.from(hello);
    for (const [at, byte] of changes) bytes[at] = byte;
    for (const name of readHello(bytes).names ?? []) expect(bytes.toString("latin1")).toContain(name);
  }));

it("takes a name of another kind for no hello", () => {
  const bytes = Buffer.from(hello);
  bytes[bytes.indexOf("api.test") - 3] = 1;
  expect(readHello(bytes)).toEqual({ names: undefined });
});

it("stops waiting for a hello that is too large, or in too many records", () => {
  const endless = Buffer.concat([Buffer.from([22, 3, 1, 0, 0, 1]), Buffer.alloc(LARGEST_HELLO, 255)]);
  expect(readHello(inRecords(endless, 16_000))).toEqual({ names: undefined });
  expect(readHello(inRecords(hello, 1).subarray(0, 600))).toEqual({ names: undefined });
});
