import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { decide } from "../../src/rules/decide.ts";
import { parseTarget } from "../../src/rules/target.ts";
import {
  CALL,
  editLines,
  filesOf,
  intent,
  KEYS,
  openLog,
  outcome,
  RULES,
  SNAPSHOT,
  snapshotOf,
} from "../audit/logs.ts";
import { jsonLines, launch, MAIN, postern, tempFolder } from "../support/scratch.ts";

const HOSTILE = "=1+1;@x\u001b[2J\u009b\u202e\n";
const pem = (key) => key.export({ type: "spki", format: "pem" });
const newState = (key = KEYS.publicKey) => tempFolder({ "certs/audit.pub": pem(key) });
let state = "";
const cli = (...args) => postern(args, { env: { POSTERN_STATE: state } });
const rulesFile = (rules) => join(tempFolder({ "rules.yaml": JSON.stringify({ ...RULES, rules }) }), "rules.yaml");

async function logOf(write) {
  const log = openLog();
  await write(log);
  await log.close();
  return log.folder;
}

beforeAll(async () => {
  state = newState();
  const log = openLog(join(state, "audit"));
  await log.record("old", { time: Date.now() - 7_200_000 });
  await log.record("upload", { method: "POST", session: HOSTILE }, { bytesUp: 5000 });
  await log.begin(intent("moved"), SNAPSHOT);
  const hop = { id: "moved", method: "GET", url: "https://cdn.test/x?a=b", verdict: "allow", rule: "api" };
  await log.hop({ ...hop, cause: "redirect" }, SNAPSHOT);
  await log.hop({ ...hop, cause: "retry" }, SNAPSHOT);
  log.end(outcome("moved", { calls: [{ ...CALL, status: 302 }, CALL, CALL] }));
  for (let n = 0; n < 10; n++) await log.record(`no${n}`, { url: `https://new.test/a?n=${n}` });
  await log.record("login", { agent: undefined, verdict: "deny", code: "proxy_auth_required", undecided: true });
  await log.close();
});

describe("audit show", () => {
  it("lists what the filters admit", async () => {
    const { stdout } = await cli(
      "audit",
      "show",
      "--json",
      "--since",
      "1h",
      "--credential",
      "key",
      "--verdict",
      "allow",
    );
    expect(jsonLines(stdout).map(({ id }) => id)).toEqual(["upload", "moved"]);
  });

  it.each(["show", "show --json", "summary", "summary --json", "replay --json", "export --format csv"])(
    "lets no control character through in %s",
    async (command) => {
      const { stdout } = await cli("audit", ...command.split(" "));
      expect(stdout).toContain("@x\\u001b[2J\\u009b\\u202e\\");
    },
  );

  it.each([
    ["--since", "03/04/2026", "ambiguous"],
    ["--host", "a b", "not a host"],
    ["--code", "nope", "no_rule"],
    ["--log", "/nowhere", "nothing at"],
    ["--log", MAIN, "not a Postern audit log"],
  ])("explains a bad %s", async (flag, value, cause) => {
    expect(await cli("audit", "show", flag, value)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(cause),
    });
  });

  it("creates nothing", async () => {
    const empty = tempFolder();
    expect(await cli("audit", "show", "--state", empty)).toMatchObject({ status: 0, stdout: "" });
    expect(readdirSync(empty)).toEqual([]);
  });

  it("stops quietly when its reader leaves", async () => {
    const folder = await logOf((log) => Promise.all(Array.from({ length: 3000 }, (_, n) => log.record(`${n}`))));
    const child = launch(process.execPath, [MAIN, "audit", "show", "--json", "--log", folder]);
    child.stdout.once("data", () => child.stdout.destroy());
    expect(await Promise.all([text(child.stderr), once(child, "exit")])).toEqual(["", [0, null]]);
  });
});

describe("audit verify", () => {
  it("confirms the signer only from outside the log", async () => {
    const elsewhere = [
      "audit",
      "verify",
      "--log",
      join(state, "audit"),
      "--state",
      newState(generateKeyPairSync("ed25519").publicKey),
    ];
    const says = (words) => ({ status: 0, stdout: expect.stringContaining(words) });
    expect(await cli("audit", "verify")).toMatchObject(says("signer confirmed"));
    expect(await cli(...elsewhere)).toMatchObject(says("signer not confirmed: sha256:"));
    expect(await cli(...elsewhere, "--key", join(state, "certs/audit.pub"))).toMatchObject(says("signer confirmed"));
  });

  it("fails the state folder's own log when another key signed all of it", async () => {
    const other = newState(generateKeyPairSync("ed25519").publicKey);
    cpSync(join(state, "audit"), join(other, "audit"), { recursive: true });
    expect(await cli("audit", "verify", "--state", other)).toMatchObject({
      status: 1,
      stdout: expect.stringContaining("another key"),
    });
  });

  it("names the bad line, and replay then does not start", async () => {
    const folder = await logOf((log) => log.record("a"));
    editLines(filesOf(folder)[0], (lines) => lines.map((line) => line.replace("GET", "PUT")));
    const named = expect.stringContaining(".jsonl:3: ");
    expect(await cli("audit", "verify", "--log", folder)).toMatchObject({ status: 1, stdout: named });
    expect(await cli("audit", "replay", "--log", folder)).toEqual({ status: 1, stdout: "", stderr: named });
  });
});

describe("audit replay", () => {
  async function changes(...args) {
    const { status, stdout } = await cli("audit", "replay", "--json", "--changed", ...args);
    return [status, jsonLines(stdout).map(({ id, result, hop, now }) => [id, result, hop, now?.code])];
  }

  it("agrees with the log under its own rules", async () => {
    const stdout = expect.stringContaining("14 exchanges: 13 same, 0 different, 0 unknown, 1 not decided");
    expect(await cli("audit", "replay")).toMatchObject({ status: 0, stdout });
  });

  it("shows what other rules would change, on any hop", async () => {
    const stricter = rulesFile([{ origin: "https://api.test", methods: ["GET"], credential: "key", redirects: {} }]);
    expect(await changes("--against", stricter)).toEqual([
      1,
      [
        ["upload", "differs", undefined, "no_rule"],
        ["moved", "differs", 1, "redirect_denied"],
      ],
    ]);
  });

  it("counts a lost credential as a change, and a renamed rule as none", async () => {
    expect((await changes("--against", rulesFile(["https://api.test"]), "--id", "old"))[0]).toBe(1);
    expect(await changes("--against", rulesFile([{ ...RULES.rules[0], id: "renamed" }]))).toEqual([0, []]);
  });

  it("catches a verdict that the rules do not give, and does not guess at a masked fact", async () => {
    const folder = await logOf(async (log) => {
      await log.record("wrong", { url: "https://evil.test/", verdict: "allow", code: undefined });
      await log.record("masked", { masked: true });
    });
    expect(await changes("--log", folder)).toEqual([
      1,
      [
        ["wrong", "differs", undefined, "no_rule"],
        ["masked", "unknown", undefined, undefined],
      ],
    ]);
  });

  it("decides an unopened tunnel again, under the rules of its own moment", async () => {
    const pinned = snapshotOf({ version: 1, rules: [{ id: "pin", origin: "https://pin.test", intercept: false }] });
    const folder = await logOf(async (log) => {
      await log.record("before");
      const fields = { method: "CONNECT", url: "https://pin.test", verdict: "allow", rule: "pin", code: undefined };
      await log.begin(intent("tunnel", fields), pinned);
    });
    expect(await changes("--log", folder)).toEqual([0, []]);
  });
});

it("summarises, with new origins, bursts and uploads", async () => {
  expect(JSON.parse((await cli("audit", "summary", "--json", "--since", "1h")).stdout)).toMatchObject({
    total: { exchanges: 13, refused: 11, bytesUp: 5000 },
    agents: [{ name: "default", exchanges: 12 }],
    firstSeen: [{ url: "https://new.test" }, { url: "https://cdn.test" }],
    bursts: [{ caller: "default", refused: 10 }],
    uploads: [{ id: "upload", bytesUp: 5000 }],
  });
});

describe("audit export", () => {
  const exported = async (format, id) => (await cli("audit", "export", "--format", format, "--id", id)).stdout;

  it("writes CSV in which no cell is a formula", async () => {
    const [head, row, end] = (await exported("csv", "upload")).split("\r\n");
    expect(row.split(",")[head.split(",").indexOf("session")]).toMatch(/^"'=1\+1;'@x/);
    expect([row.split(",").length, end]).toEqual([head.split(",").length, ""]);
  });

  it("writes HAR with an entry for each hop", async () => {
    expect(JSON.parse(await exported("har", "moved")).log.entries).toMatchObject([
      { response: { status: 302, redirectURL: "https://cdn.test/x?a=b" } },
      { request: { queryString: [{ name: "a", value: "b" }] } },
      { response: { status: 200 } },
    ]);
    expect(JSON.parse(await exported("har", "none")).log.entries).toEqual([]);
  });

  it("writes OTLP spans", async () => {
    const [span] = JSON.parse(await exported("otlp", "no1")).resourceSpans[0].scopeSpans[0].spans;
    expect(span).toMatchObject({ traceId: expect.stringMatching(/^[0-9a-f]{32}$/), name: "GET", status: { code: 2 } });
    expect(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)).toBe(1_000_000n);
    expect(span.attributes).toContainEqual({ key: "error.type", value: { stringValue: "no_rule" } });
  });
});

it("learns rules that admit what was refused and nothing beside it", async () => {
  const asked = ["GET https://new.test/a?q=1", "POST https://new.test/b", 'GET https://new.test/"]:[x'];
  const unsafe = [
    "GET https://new.test/**",
    "GET https://new.test/{x}",
    "GET http://10.0.0.1/",
    "GET http://[::1]/",
    "GET http://localhost/",
  ];
  const folder = await logOf(async (log) => {
    for (const request of [...asked, ...unsafe])
      await log.record(request, { method: request.split(" ")[0], url: request.split(" ")[1] });
  });
  const { stdout } = await cli("learn", "--log", folder);
  const learned = snapshotOf({ version: 1, ...parse(stdout) });
  const admits = (request) => {
    const [method, url] = request.split(" ");
    return "allow" in decide(learned, { agent: "default", method, target: parseTarget(url) });
  };
  expect([...asked, ...unsafe, "POST https://new.test/a", "GET https://new.test/c"].filter(admits)).toEqual(asked);
  expect(stdout).toContain("# Left out: 3 requests, a private address.");
});
