import zlib from "node:zlib";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Cancellation } from "../../src/http/cancellation.ts";
import { vetCompressed } from "../../src/masking/compressed.ts";
import { framingOf, maskMessages } from "../../src/masking/framed.ts";
import { Masker } from "../../src/masking/masker.ts";
import { EchoedSecret } from "../../src/masking/scan.ts";
import { findSecrets, Needles } from "../../src/secrets/needles.ts";
import { Secret } from "../../src/secrets/secret.ts";

const KEY = "sk-live/9f8e7d+6c5b4a=3210?zyx";
const needlesOf = (...values) => [new Needles(values.map((value) => new Secret(value)))];
const scan = {
  secrets: needlesOf(KEY),
  messageLimit: 1 << 20,
  cancellation: new Cancellation(),
  hold() {},
  onMasked() {},
};
const check = (numRuns, ...parts) => fc.assert(fc.asyncProperty(...parts), { seed: 3, numRuns });

const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 900 })), { minLength: 1 });
const filler = fc.oneof(
  fc.string(),
  fc.constant("\n"),
  fc.nat(700).map((length) => "x".repeat(length)),
);
const textOf = (...parts) => fc.array(fc.oneof(filler, ...parts)).map((all) => all.join(""));
const cleanText = textOf(fc.constant(`${KEY.slice(0, -1)}!`));

function* split(bytes, lengths) {
  for (let at = 0, i = 0; at < bytes.length; at += lengths[i++ % lengths.length]) {
    yield Buffer.from(bytes.subarray(at, at + lengths[i % lengths.length]));
  }
}

async function gather(pieces) {
  const all = [];
  try {
    for await (const piece of pieces) all.push(piece);
    return { bytes: Buffer.concat(all) };
  } catch (error) {
    return { bytes: Buffer.concat(all), error };
  }
}

function naiveSpans(values, bytes) {
  return values
    .flatMap((value) => new Secret(value).revealSpellings())
    .flatMap((needle) => {
      const spans = [];
      for (let at = bytes.indexOf(needle); at >= 0; at = bytes.indexOf(needle, at + 1))
        spans.push([at, at + needle.length]);
      return spans;
    });
}

// Two letters make secrets that overlap themselves and each other.
const secret = fc.oneof(
  fc.string({ unit: fc.constantFrom("a", "b"), minLength: 6, maxLength: 9 }),
  fc.string({ unit: "grapheme", minLength: 6, maxLength: 90, size: "max" }),
);
const echoes = fc.array(secret, { minLength: 1, maxLength: 3 }).chain((values) => {
  const spellings = values.flatMap((value) => new Secret(value).revealSpellings()).map(String);
  return fc.tuple(fc.constant(values), textOf(fc.constantFrom("a", "b", ...values), fc.constantFrom("", ...spellings)));
});

it("finds what a naive search finds", () =>
  check(200, echoes, async ([values, text]) => {
    const bytes = Buffer.from(text);
    expect(findSecrets(needlesOf(...values), bytes).sort()).toEqual(naiveSpans(values, bytes).sort());
  }));

it("masks the secrets and nothing else, wherever the chunks end", () =>
  check(200, echoes, sizes, async ([values, text], lengths) => {
    const expected = Buffer.from(text);
    for (const [start, end] of naiveSpans(values, expected)) expected.fill("*", start, end);
    const masker = new Masker(needlesOf(...values));
    const out = [...split(Buffer.from(text), lengths)].map((piece) => masker.push(piece, false));
    expect(Buffer.concat([...out, masker.push(Buffer.alloc(0), true)]).toString("latin1")).toBe(
      expected.toString("latin1"),
    );
  }));

it("masks a secret at any place about the seam of two long pieces", () => {
  for (let at = 4000; at < 4700; at += 7) {
    const text = `${"x".repeat(at)}${KEY}${"y".repeat(5000)}`;
    const masker = new Masker(needlesOf(KEY));
    const out = [
      ...masker.pushApart(Buffer.from(text.slice(0, 4096)), false),
      ...masker.pushApart(Buffer.from(text.slice(4096)), true),
    ];
    expect(out).toSatisfy((pieces) => pieces[3].length > 0);
    expect(Buffer.concat(out).toString()).toBe(text.replace(KEY, "*".repeat(KEY.length)));
  }
});

it("holds back the same bytes whatever the secret is, and none after a line's end", () =>
  check(200, textOf(fc.constant(KEY), fc.constant(KEY.slice(0, 9))), sizes, async (text, lengths) => {
    const [right, wrong] = [KEY, "Q".repeat(KEY.length)].map((value) => new Masker(needlesOf(value)));
    for (const piece of split(Buffer.from(text), lengths)) {
      expect(right.push(Buffer.from(piece), false).length).toBe(wrong.push(Buffer.from(piece), false).length);
      if (piece.at(-1) === 10) expect(right.heldBytes).toBe(0);
    }
  }));

it.each([
  ["base64", (text) => Buffer.from(text).toString("base64")],
  ["base64url", (text) => Buffer.from(text).toString("base64url")],
  ["percent-encoded base64", (text) => encodeURIComponent(Buffer.from(text).toString("base64"))],
  ["encodeURIComponent", encodeURIComponent],
  ["encodeURI", encodeURI],
  ["a form", (text) => new URLSearchParams({ text }).toString()],
  ["JSON", JSON.stringify],
  ["JSON with escaped slashes", (text) => JSON.stringify(text).replaceAll("/", "\\/")],
])("finds a secret in %s, at any alignment", (_name, encode) =>
  check(100, fc.string({ minLength: 8 }), fc.string(), fc.string(), async (middle, before, after) => {
    const value = `k${middle}y`;
    expect(findSecrets(needlesOf(value), Buffer.from(encode(before + value + after)))).not.toEqual([]);
  }),
);

const { Z_SYNC_FLUSH, BROTLI_OPERATION_FLUSH } = zlib.constants;
const partly = (decode, finishFlush) => (bytes) => decode(bytes, { finishFlush });
const CODINGS = [
  ["gzip", zlib.gzipSync, partly(zlib.gunzipSync, Z_SYNC_FLUSH)],
  ["gzip", (text) => zlib.gzipSync(text, { level: 0 }), partly(zlib.gunzipSync, Z_SYNC_FLUSH)],
  ["deflate", zlib.deflateSync, partly(zlib.inflateSync, Z_SYNC_FLUSH)],
  ["deflate", zlib.deflateRawSync, partly(zlib.inflateRawSync, Z_SYNC_FLUSH)],
  ["br", zlib.brotliCompressSync, partly(zlib.brotliDecompressSync, BROTLI_OPERATION_FLUSH)],
  // Short text is stored as it is, so what was released can be read without a decoder.
  ...(zlib.zstdCompressSync ? [["zstd", zlib.zstdCompressSync, (bytes) => bytes]] : []),
];

describe.each(CODINGS)("%s (%#)", (coding, encode, decode) => {
  const vet = (bytes, lengths) => gather(vetCompressed(split(bytes, lengths), coding, scan));

  it("passes clean members byte for byte", () =>
    check(40, fc.array(cleanText, { minLength: 1, maxLength: 3 }), sizes, async (texts, lengths) => {
      const bytes = Buffer.concat(texts.map((text) => encode(text)));
      expect(await vet(bytes, lengths)).toEqual({ bytes });
    }));

  it("stops before the first characters of a secret", () =>
    check(40, textOf(), textOf(), sizes, async (before, after, lengths) => {
      const { bytes, error } = await vet(encode(before + KEY + after), lengths);
      expect(error).toBeInstanceOf(EchoedSecret);
      expect(bytes.length > 0 ? decode(bytes).toString() : "").not.toContain(KEY.slice(0, 4));
    }));

  it("finds a secret that spans two members", () =>
    check(40, textOf(), fc.nat(KEY.length), sizes, async (before, at, lengths) => {
      const bytes = Buffer.concat([encode(before + KEY.slice(0, at)), encode(KEY.slice(at))]);
      expect((await vet(bytes, lengths)).error).toBeInstanceOf(EchoedSecret);
    }));

  it("never passes a member with a secret that follows padding or damage", () =>
    check(40, fc.oneof(fc.uint8Array(), fc.nat(9).map(Buffer.alloc)), sizes, async (between, lengths) => {
      const last = encode(KEY.repeat(3));
      const { bytes, error } = await vet(Buffer.concat([encode("clean\n"), between, last]), lengths);
      // Damage may also swallow the member as its own data, which no client would then decode.
      if (error) expect([error.code, bytes.includes(last)]).toEqual(["upstream_failed", false]);
      else expect(between.some(Boolean)).toBe(true);
    }));
});

it("stops before a secret in a gzip file's name", () =>
  check(40, sizes, async (lengths) => {
    const plain = zlib.gzipSync("clean");
    const named = Buffer.concat([plain.subarray(0, 10), Buffer.from(`${KEY}\0`), plain.subarray(10)]).fill(8, 3, 4);
    const { bytes, error } = await gather(vetCompressed(split(named, lengths), "gzip", scan));
    expect([error instanceof EchoedSecret, bytes.length]).toEqual([true, 0]);
  }));

describe("gRPC", () => {
  function message(text, compressed) {
    const bytes = compressed ? zlib.gzipSync(text) : Buffer.from(text);
    const prefix = Buffer.from([Number(compressed), 0, 0, 0, 0]);
    prefix.writeUInt32BE(bytes.length, 1);
    return Buffer.concat([prefix, bytes]);
  }
  const framing = framingOf(["content-type", "application/grpc", "grpc-encoding", "gzip"]);
  const mask = (bytes, lengths) => gather(maskMessages(split(bytes, lengths), framing, scan));
  const messages = fc.array(
    fc.oneof(fc.tuple(textOf(fc.constant(KEY)), fc.constant(false)), fc.tuple(cleanText, fc.constant(true))),
  );

  it("masks messages and keeps their framing, wherever the chunks end", () =>
    check(60, messages, sizes, async (all, lengths) => {
      const sent = all.map(([text, compressed]) => message(text, compressed));
      const masked = all.map(([text, compressed]) => message(text.replaceAll(KEY, "*".repeat(KEY.length)), compressed));
      const { bytes, error } = await mask(Buffer.concat(sent), lengths);
      expect([bytes.toString("hex"), error]).toEqual([Buffer.concat(masked).toString("hex"), undefined]);
    }));

  it("stops before a compressed message with a secret", () =>
    check(30, sizes, async (lengths) => {
      const first = message("clean", false);
      const result = await mask(Buffer.concat([first, message(KEY.repeat(3), true)]), lengths);
      expect(result).toEqual({ bytes: first, error: expect.any(EchoedSecret) });
    }));

  it("takes no half message for the end", async () => {
    expect((await mask(message("whole", false).subarray(0, -1), [3])).error.code).toBe("upstream_failed");
  });
});
