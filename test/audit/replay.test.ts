import { join } from "node:path";
import { expect, it } from "vitest";
import { learn } from "../../src/audit/learn.ts";
import { createReplayer } from "../../src/audit/replay.ts";
import { postern, tempFolder } from "../support/scratch.ts";
import { CALL, openLog, snapshotOf } from "./logs.ts";

const rules = (...entries) => snapshotOf({ version: 1, rules: entries });
const WIKI = { origin: "wiki.test", labels: { add: "private" } };
const PASTE = { origin: "paste.test", labels: { refuse: "private" } };
const LABELS = rules(WIKI, PASTE);
const MCP = rules({ origin: "mcp.test", methods: "POST", paths: "/mcp", mcp: { tools: "read" } });

function exchange(url, fields = {}, ending = {}, recorded = rules("*")) {
  const intent = { time: 0, agent: "default", session: "s", method: "POST", url: `https://${url}`, verdict: "allow" };
  return {
    intent: { ...intent, ...fields },
    rules: recorded,
    hops: [],
    outcome: { calls: [CALL], durationMs: 5, ...ending },
  };
}
const results = (against, ...log) => log.map(createReplayer(against)).map(({ result }) => result);
const READ = exchange("wiki.test", {}, { labelsAdded: ["private"] });
const paste = (time, labels, more = {}) => exchange("paste.test", { time, labels, ...more });

it("judges a recorded fact again, and does not guess a missing one", () => {
  const call = (tool) => exchange("mcp.test/mcp", { mcp: tool && { methods: ["tools/call"], tools: [tool] } });
  expect(results(MCP, call("read"), call("write"), call())).toEqual(["same", "differs", "unknown"]);
  expect(results(rules({ origin: "mcp.test", approve: true }), call())).toEqual(["unknown"]);
});

it("works labels out anew for each session", () => {
  const log = [paste(0), exchange("wiki.test"), paste(9, undefined, { session: "other" }), paste(9)];
  expect(results(LABELS, ...log)).toEqual(["same", "same", "same", "differs"]);
});

it("drops a label that the other rules would not have added", () => {
  expect(results(rules("wiki.test", PASTE), READ, paste(9, ["private"], { verdict: "deny" }))).toEqual([
    "same",
    "differs",
  ]);
});

it("follows a label that was on its way, was cleared, or is older than the log", () => {
  const refused = paste(9, ["private"], { verdict: "deny" });
  expect(results(LABELS, READ, paste(1, []), refused, paste(20, []), paste(21))).toEqual(Array(5).fill("same"));
  expect(results(LABELS, refused)).toEqual(["same"]);
});

it("does not guess a label that an unknown verdict may have added", () => {
  expect(results(rules({ ...WIKI, mcp: {} }, PASTE), exchange("wiki.test"), paste(9))).toEqual(["unknown", "unknown"]);
});

it("learns no rule for a guarded path", async () => {
  const refused = (url) => exchange(url, { method: "PUT", verdict: "deny", code: "no_rule" }, {}, MCP);
  const { proposals, skipped } = await learn([[refused("mcp.test/MCP"), refused("mcp.test/docs")]], () => false);
  expect(proposals.flatMap(({ paths }) => [...paths.keys()])).toEqual(["/docs"]);
  expect([...skipped]).toEqual([["a new rule would go round a guarded one", 1]]);
});

it("counts a label from an exchange that the command's filter hides", async () => {
  const log = openLog();
  for (const host of ["wiki", "paste"]) await log.record(host, { url: `https://${host}.test/`, verdict: "allow" });
  await log.close();
  const folder = tempFolder({ "r.json": JSON.stringify({ version: 1, rules: [WIKI, PASTE] }) });
  const places = ["--log", log.folder, "--state", folder, "--against", join(folder, "r.json")];
  const { stdout } = await postern(["audit", "replay", ...places, "--host", "paste.test", "--json"]);
  expect(JSON.parse(stdout)).toMatchObject({ id: "paste", now: { code: "label_denied" } });
});
