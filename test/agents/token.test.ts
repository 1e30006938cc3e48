import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { expect, it } from "vitest";
import { mintToken, readToken } from "../../src/agents/token.ts";

const key = randomBytes(32);
const claims = { agent: "coder", session: "job-1", issued: 1_800_000_000_000, expires: 1_800_086_400_000 };
const token = mintToken(key, claims);

it("gives back whatever claims it signed, in a token that a URL leaves alone", () => {
  const text = fc.string({ unit: "binary", maxLength: 128 });
  const any = fc.record({ agent: text, session: text, issued: fc.maxSafeNat(), expires: fc.maxSafeNat() });
  const property = fc.property(any, (given) => {
    const minted = mintToken(key, given);
    expect(readToken(key, minted)).toEqual(given);
    expect(minted).toBe(encodeURIComponent(minted));
  });
  fc.assert(property, { seed: 1 });
});

it("fits names of 64 characters in a password of 255", () => {
  expect(mintToken(key, { ...claims, agent: "a".repeat(64), session: "s".repeat(64) }).length).toBeLessThan(256);
});

it("refuses another key's token", () => {
  expect(readToken(randomBytes(32), token)).toBeUndefined();
});

it("refuses a token with any one character changed, dropped or added", () => {
  for (let at = 0; at <= token.length; at++) {
    for (const character of ["", ..."ABCDQRghwx019_-.= \né"]) {
      for (const skip of [0, 1]) {
        const changed = token.slice(0, at) + character + token.slice(at + skip);
        if (changed !== token) expect(readToken(key, changed), changed).toBeUndefined();
      }
    }
  }
});

it("refuses one token's claims under another's signature", () => {
  const [version, body] = mintToken(key, { ...claims, agent: "admin" }).split(".");
  expect(readToken(key, [version, body, token.split(".")[2]].join("."))).toBeUndefined();
});
