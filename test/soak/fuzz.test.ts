import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect } from "vitest";
import { mintToken, readToken } from "../../src/agents/token.ts";
import { readExchanges } from "../../src/audit/reader.ts";
import { findLog, LogError } from "../../src/audit/source.ts";
import { verifyLog } from "../../src/audit/verify.ts";
import { readHello } from "../../src/ingress/hello.ts";
import { looseReadings, readPath } from "../../src/rules/paths.ts";
import { parseOrigin, parseTarget } from "../../src/rules/target.ts";
import { tempFolder } from "../support/index.ts";
import { figure, SEED, size, startBusyOrigin, startWatched, trial } from "./trial.ts";
import { clientHello } from "./wire.ts";

/** `holds` gives whether its input was taken. A run that takes none, or refuses none, has tried nothing. */
async function fuzz(numRuns, inputs, holds, examples = []) {
  const verdicts = new Set();
  let slowest = 0;
  const timed = async (input) => {
    const start = performance.now();
    verdicts.add(await holds(input));
    slowest = Math.max(slowest, performance.now() - start);
  };
  await fc.assert(fc.asyncProperty(inputs, timed), { seed: SEED, numRuns, examples });
  expect(verdicts).toEqual(new Set([true, false]));
  figure("inputs", numRuns);
  figure("slowest, ms", slowest, 1000);
}

/** Text made of `pieces` and stray characters, with now and then a long run of one. */
function textOf(...pieces) {
  const piece = fc.constantFrom(...pieces);
  const run = fc.tuple(piece, fc.nat(8000)).map(([text, count]) => text.repeat(count));
  const stray = fc.string({ unit: "binary", maxLength: 2 });
  const part = fc.oneof({ arbitrary: piece, weight: 40 }, { arbitrary: stray, weight: 3 }, run);
  return fc.array(part, { maxLength: 12 }).map((parts) => parts.join(""));
}

/** `text` with a few stretches overwritten, cut out, put in or repeated. */
function damaged(text) {
  const byte = fc.nat(255).map((code) => String.fromCharCode(code));
  const edit = fc.tuple(fc.noBias(fc.nat(text.length)), fc.constantFrom(0, 1, 1, 2, 40, 1e9), fc.option(byte));
  const apply = (now, [at, length, put]) => now.slice(0, at) + (put ?? now.slice(at >> 1, at)) + now.slice(at + length);
  return fc.array(edit, { maxLength: 3 }).map((edits) => edits.reduce(apply, text));
}

const RUNS = size(1000, 500_000);

trial("reads an authority as URL does and in one spelling, or not at all", 10, () => {
  const pieces = [
    "a",
    "B",
    "test",
    ".",
    ":",
    "443",
    "0",
    "0x7f",
    "[",
    "]",
    "::",
    "::1",
    "@",
    "%",
    "\\",
    "-",
    "xn--",
    "ß",
    "。",
    "\u00ad",
  ];
  const holds = (text) => {
    const origin = parseOrigin("https", text);
    if (!origin) return false;
    expect(parseOrigin("https", origin.authority)).toEqual(origin);
    expect(parseTarget(`https://${text}/x`)).toEqual({ origin, path: "/x" });
    expect(new URL(origin.text).host).toBe(origin.authority);
    return true;
  };
  return fuzz(RUNS, textOf(...pieces), holds, [["ßxn--"]]);
});

trial("takes no path that URL would shorten", 10, () => {
  const pieces = [
    "/",
    "a",
    ".",
    "..",
    "%2e",
    "%2F",
    "%25",
    "25",
    "%",
    ";",
    "\\",
    "%5c",
    "?",
    "%00",
    "%ff",
    "%20",
    "%3b",
  ];
  return fuzz(RUNS, textOf(...pieces), (text) => {
    const path = readPath(`/${text}`);
    if (typeof path === "string") return false;
    const segments = (written) => written.split(/[/\\]/).length;
    expect(segments(new URL(`https://api.test/${text}`).pathname)).toBe(segments(path.readings[0]));
    expect(looseReadings(path).flat()).not.toContain("..");
    return true;
  });
});

trial("takes no token but the one that was signed", 10, () => {
  const [key, claims] = [Buffer.alloc(32, 1), { agent: "coder", session: "s", issued: 1, expires: 2 }];
  const token = mintToken(key, claims);
  return fuzz(RUNS, damaged(token), (text) => {
    expect(readToken(key, text)).toEqual(text === token ? claims : undefined);
    return text === token;
  });
});

trial("finds only names that a damaged TLS hello holds", 10, async () => {
  await fuzz(RUNS, damaged(await clientHello("api.test")), (text) => {
    const { names } = readHello(Buffer.from(text, "latin1"));
    for (const name of names ?? []) expect(text).toContain(name);
    return names !== undefined;
  });
});

trial("reads a damaged log to its end, and verifies none whose exchanges have changed", 20, async () => {
  const api = await startBusyOrigin((req, res) => res.writeHead(req.url === "/" ? 200 : 302, { location: "/" }).end());
  const proxy = await startWatched({ rules: { rules: [api.rule({ redirects: {}, capture: true })] } });
  for (const url of [api.url, `${api.url}/moved`, "http://refused.test"]) await proxy.request(url);
  await proxy.kill("SIGTERM");
  const name = readdirSync(join(proxy.state, "audit")).find((file) => file.endsWith(".jsonl"));
  const original = readFileSync(join(proxy.state, "audit", name), "latin1");
  const folder = tempFolder();

  async function read(text) {
    writeFileSync(join(folder, name), text, "latin1");
    const exchanges = [];
    try {
      for await (const batch of readExchanges(findLog(folder), { captures: true })) exchanges.push(...batch);
      return { exchanges, ...(await verifyLog(findLog(folder))) };
    } catch (error) {
      if (error instanceof LogError) return { ok: false };
      throw error;
    }
  }

  // Damaged bytes are seldom JSON any more, so values are also swapped for others of the wrong kind.
  const values = [...original.matchAll(/(?<=":)(?:"[^"\\]*"|\d+|true|false|\{[^{}\n]*\}|\[[^[\]\n]*\])/g)];
  const others = fc.constantFrom("null", "[]", "{}", "[null]", "-1", "1e99", '""', '"__proto__"', "true");
  const mistyped = fc
    .tuple(fc.noBias(fc.constantFrom(...values)), others)
    .map(([{ index, 0: value }, other]) => original.slice(0, index) + other + original.slice(index + value.length));
  const whole = await read(original);
  expect([whole.exchanges.length, whole.ok, whole.notes]).toEqual([3, true, []]);
  await fuzz(size(300, 50_000), fc.oneof(damaged(original), mistyped), async (text) => {
    const { ok, notes, exchanges } = await read(text);
    if (ok && notes.length === 0) expect(exchanges).toEqual(whole.exchanges);
    return ok;
  });
});
