import { generateKeyPairSync } from "node:crypto";
import { appendFileSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, it } from "vitest";
import { tempFolder } from "../support/scratch.ts";
import { editLines, exchangesIn, filesOf, idsIn, KEYS, relink, verified, writeChain } from "./logs.ts";

// Its lines: header, snapshot, the intents of three exchanges, their outcomes, and the last checkpoint.
async function oneChain() {
  const log = await writeChain(["a", "b", "c"]);
  return { ...log, file: filesOf(log.folder)[0] };
}
const editB = (lines) => lines.map((line) => line.replace("api.test/b", "api.test/x"));
const crash = (lines) => lines.slice(0, -1);
const ROTATING = { settings: { maxFileSize: 800 } };

it.each([
  ["edited", editB, 4],
  ["removed", (lines) => lines.toSpliced(4, 1), 5],
  ["reordered", (lines) => lines.with(4, lines[5]).with(5, lines[4]), 5],
  ["inserted", (lines) => lines.toSpliced(4, 0, lines[2]), 5],
  ["added after the close", (lines) => relink([...lines, lines[2]]), 10],
  ["edited with every tag put right", (lines) => relink(editB(lines)), 2],
  ["put before the header", (lines) => relink([lines[2], ...lines]), 1],
  ["hidden in a signed line", (lines) => relink(lines.with(8, lines[8].replace('==","h"', '==","intent":{},"h"'))), 9],
])("names the line of a record that was %s", async (_, edit, line) => {
  const { folder, file } = await oneChain();
  editLines(file, edit);
  expect(await verified(folder)).toMatchObject({ ok: false, problems: [{ kind: "tampered", file, line }] });
});

it("passes no change to any byte of a sealed chain, and reads each without a crash", async () => {
  const { folder, file } = await oneChain();
  await writeChain([], folder);
  const genuine = readFileSync(file);
  const change = fc.tuple(fc.nat(genuine.length - 1), fc.integer({ min: 1, max: 255 }));
  const property = fc.asyncProperty(change, async ([at, mask]) => {
    writeFileSync(file, genuine.with(at, genuine[at] ^ mask));
    // A header that claims a newer format is an error of its own.
    const refuseNewer = (error) => expect(error.message).toContain("log format");
    expect((await verified(folder).catch(refuseNewer))?.ok).not.toBe(true);
    await exchangesIn(folder).catch(refuseNewer);
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
});

it("reports a crash as a torn line and an unsigned tail, before and after a restart", async () => {
  const { folder, file } = await oneChain();
  editLines(file, crash);
  appendFileSync(file, '{"intent":{"id":"d');
  const expected = {
    ok: true,
    notes: [
      { kind: "torn", line: 9 },
      { kind: "unsigned", line: 2 },
    ],
  };
  expect(await verified(folder)).toMatchObject(expected);
  await writeChain(["e"], folder);
  expect(await verified(folder)).toMatchObject(expected);
  expect(await idsIn(folder)).toEqual(["a", "b", "c", "e"]);
});

it("takes an empty newest file for a crash", async () => {
  const { folder, file } = await oneChain();
  editLines(file, crash);
  writeFileSync(file.replace("000001", "000002"), "");
  await writeChain([], folder);
  expect((await verified(folder)).problems).toEqual([]);
});

it("fails a crashed chain whose unsigned tail was rewritten after the restart", async () => {
  const { folder, file } = await oneChain();
  editLines(file, crash);
  await writeChain([], folder);
  editLines(file, (lines) => relink(editB(lines)));
  expect((await verified(folder)).problems).toMatchObject([{ kind: "tampered", file }]);
});

it("fails an older chain that was cut short or emptied", async () => {
  const { folder, file } = await oneChain();
  await writeChain([], folder);
  editLines(file, crash);
  expect((await verified(folder)).problems).toMatchObject([{ kind: "missing", line: 9 }]);
  writeFileSync(file, "");
  expect((await verified(folder)).problems).toMatchObject([{ kind: "missing", line: 1 }]);
});

it("proves with an expected hash that the newest chain lost its checkpoints", async () => {
  const { folder, file, checkpoints } = await oneChain();
  const options = { expect: [checkpoints.at(-1).hash.toUpperCase()] };
  expect((await verified(folder, options)).ok).toBe(true);
  editLines(file, (lines) => relink(crash(editB(lines))));
  expect(await verified(folder, options)).toMatchObject({ ok: false, notes: [{ kind: "unsigned" }] });
});

it("fails an unsigned tail longer than any crash leaves", async () => {
  const { folder, file } = await oneChain();
  editLines(file, (lines) => relink([...crash(lines), ...Array(10_000).fill(lines[2])]));
  expect((await verified(folder)).problems).toMatchObject([{ kind: "tampered", line: 2 }]);
});

it.each([0, 1, 3, 4])("fails when file %i of a folder is gone", async (index) => {
  const { folder } = await writeChain(["a", "b", "c"], undefined, ROTATING);
  await writeChain(["d"], folder);
  await writeChain(["e"], folder);
  rmSync(filesOf(folder)[index]);
  expect((await verified(folder)).problems).toMatchObject([{ kind: "missing" }]);
});

it("fails a file that lost its end though the next one is there", async () => {
  const { folder } = await writeChain(["a", "b"], undefined, ROTATING);
  editLines(filesOf(folder)[0], crash);
  expect((await verified(folder)).problems).toMatchObject([{ kind: "missing", file: filesOf(folder)[1] }]);
});

it("fails a chain that was copied under another name", async () => {
  const { folder, file } = await oneChain();
  renameSync(file, file.replace(/-\w+\.000001/, "-0.000001"));
  expect((await verified(folder)).problems).toMatchObject([{ kind: "tampered", line: 1 }]);
});

it("fails a chain added under another key, whether or not the signer is known", async () => {
  const { folder } = await oneChain();
  await writeChain(["x"], folder, { signingKey: generateKeyPairSync("ed25519").privateKey });
  for (const options of [{}, { keys: [] }, { keys: [], knownKey: KEYS.publicKey }]) {
    expect((await verified(folder, options)).problems).toMatchObject([{ kind: "signer", file: filesOf(folder)[1] }]);
  }
});

it("fails a file that cannot be unpacked, and names a file that it does not read", async () => {
  const { folder, file } = await oneChain();
  renameSync(file, `${file}.gz`);
  writeFileSync(`${folder}/copy.jsonl`, "");
  expect(await verified(folder)).toMatchObject({ problems: [{ kind: "unreadable" }], notes: [{ kind: "ignored" }] });
});

it("does not pass an empty folder", async () => {
  expect((await verified(tempFolder())).ok).toBe(false);
});

it.each([
  ["gzipped", ".gz", (text) => gzipSync(text)],
  ["saved with CRLF and a BOM", "", (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`],
])("verifies, reads and continues a log that was %s", async (_, suffix, convert) => {
  const { folder } = await writeChain(["a", "b"], undefined, ROTATING);
  for (const file of filesOf(folder)) {
    const text = readFileSync(file, "utf8");
    rmSync(file);
    writeFileSync(file + suffix, convert(text));
  }
  await writeChain(["c"], folder);
  expect(await verified(folder)).toMatchObject({ ok: true, notes: [] });
  expect(await idsIn(folder)).toEqual(["a", "b", "c"]);
  rmSync(filesOf(folder).at(-2));
  expect((await verified(folder)).ok).toBe(false);
});

it("checks one file alone, and says so", async () => {
  const { folder } = await writeChain(["a", "b"], undefined, ROTATING);
  expect(await verified(filesOf(folder)[1])).toMatchObject({ ok: true, notes: [{ kind: "partial" }] });
});
