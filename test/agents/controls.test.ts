import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { holdForApproval, listHeld, previewOf, settle } from "../../src/agents/approvals.ts";
import { addLabels, labelsOf } from "../../src/agents/labels.ts";
import { bindMcpSession, checkMcpSession, unbindMcpSession } from "../../src/agents/mcp-sessions.ts";
import { countRequest } from "../../src/agents/rate-limits.ts";
import { isRevoked, watchRevocations } from "../../src/agents/revocations.ts";
import { Cancellation } from "../../src/http/cancellation.ts";
import { placeFor } from "../state/place.ts";
import { jsonLines, postern, stop, tempFolder, until } from "../support/scratch.ts";

const HOUR = 3_600_000;

async function start() {
  const place = placeFor();
  const home = tempFolder({
    "rules.yaml": "version: 1\nagents: { coder: {}, ci: {} }\nrules: []\n",
    "bad.yaml": "a: [",
  });
  const env = { HOME: home, POSTERN_STATE: place.folder.path, POSTERN_RULES: join(home, "rules.yaml") };
  const [state, other] = [await place.open(), await place.open()];
  async function cli(...args) {
    const result = await postern(args, { env });
    state.current();
    return result;
  }
  return { place, home, state, other, cli };
}

const minted = (claims = {}) => ({
  agent: "coder",
  session: "s",
  issued: Date.now(),
  expires: Date.now() + HOUR,
  ...claims,
});
const fixed = (agent) => ({ agent, session: agent, issued: undefined, expires: undefined });
const asked = (more = {}) => ({
  ...minted(),
  method: "POST",
  url: "https://a.test/",
  deadline: Date.now() + HOUR,
  ...more,
});

describe("revoke", () => {
  it("ends a session for good, and no other", async () => {
    const { state, other, cli } = await start();
    let told = false;
    watchRevocations(other, () => (told = true));
    expect((await cli("revoke", "--session", "s")).status).toBe(0);
    expect([minted(), minted({ session: "t" })].map((caller) => isRevoked(state, caller))).toEqual([true, false]);
    await until(() => told);
  });

  it("ends an agent's tokens until now, and its fixed logins until lifted", async () => {
    const { state, cli } = await start();
    const old = minted();
    expect((await cli("revoke", "--agent", "coder")).stdout).toContain("--lift");
    const revoked = () => [old, minted(), fixed("coder"), fixed("ci")].map((caller) => isRevoked(state, caller));
    expect(revoked()).toEqual([true, false, true, false]);
    await cli("revoke", "--agent", "coder", "--lift");
    expect(revoked()).toEqual([true, false, false, false]);
  });

  it("claims no success for a wrong folder, invalid rules, an unknown agent or no target", async () => {
    const { state, home, cli } = await start();
    const failed = { status: 2, stdout: "" };
    expect(await cli("revoke", "--session", "s", "--state", join(home, "typo"))).toMatchObject(failed);
    expect((await cli("revoke", "--session", "other", "--rules", join(home, "bad.yaml"))).status).toBe(2);
    expect(await cli("revoke")).toMatchObject(failed);
    expect((await cli("revoke", "--agent", "codr")).status).toBe(1);
    expect(isRevoked(state, minted())).toBe(false);
  });
});

describe("labels", () => {
  it("keeps both of two that race, apart for each agent, until an operator clears them", async () => {
    const { state, other, cli } = await start();
    const [caller, namesake] = [minted(), minted({ agent: "ci" })];
    await Promise.all([
      addLabels(state, caller, ["a"]),
      addLabels(other, caller, ["b"]),
      addLabels(state, namesake, ["c"]),
    ]);
    const listed = jsonLines((await cli("sessions", "list", "--json")).stdout);
    expect(listed.map(({ id, agent, labels }) => `${id} ${agent} ${labels}`).sort()).toEqual(["s ci c", "s coder a,b"]);
    expect(addLabels(state, caller, ["a"])).toBeUndefined();
    expect((await cli("sessions", "clear", "s")).status).toBe(2);
    expect((await cli("sessions", "clear", "s", "--agent", "coder")).status).toBe(0);
    expect([labelsOf(state, caller), labelsOf(state, namesake)]).toEqual([[], ["c"]]);
  });

  it("cannot be shed by taking them under a short token and going on with a long one", async () => {
    const { state } = await start();
    const long = minted({ issued: Date.now() - 2 * HOUR });
    await addLabels(state, { ...long, expires: Date.now() - HOUR }, ["private"]);
    expect([labelsOf(state, long), labelsOf(state, minted())]).toEqual([["private"], []]);
    await addLabels(state, long, []);
    expect(labelsOf(state, minted())).toEqual(["private"]);
  });
});

it("limits each agent under each rule, and says when to try again", async () => {
  const { state, other } = await start();
  const limit = { requests: 1, per: HOUR };
  await countRequest(state, "coder", "r", limit);
  await Promise.all([countRequest(other, "ci", "r", limit), countRequest(other, "coder", "q", limit)]);
  const refused = await countRequest(other, "coder", "r", limit).catch((error) => error);
  expect(refused).toMatchObject({ code: "rate_limited", retryAfter: expect.closeTo(3600, -2) });
  await state.close();
  await expect(countRequest(state, "x", "r", limit)).rejects.toMatchObject({ code: "state_unavailable" });
});

describe("approvals", () => {
  it.each(["approve", "deny"])("shows a request as text, and lets an operator %s it once", async (verb) => {
    const { state, cli } = await start();
    const body = previewOf(Buffer.from(`\u001b[2J\u202e\nforged${"x".repeat(20_000)}`));
    const waiting = holdForApproval(state, asked({ id: "one", body }), new Cancellation());
    await until(() => listHeld(state).length);
    const { stdout } = await cli("approvals", "list");
    expect(stdout).toContain("  | \\u001b[2J\\u202e\n  | forged");
    expect(stdout).toContain("only its start");
    expect(jsonLines((await cli("approvals", "list", "--json")).stdout)).toMatchObject([{ id: "one", body }]);
    expect((await cli("approvals", verb, "one", "--by", "operator")).status).toBe(0);
    expect(await waiting).toEqual({ approved: verb === "approve", by: "operator" });
    expect((await cli("approvals", "approve", "one")).status).toBe(1);
  });

  it("follows the one of two operators who won, and takes silence for no", async () => {
    const { state, other } = await start();
    const waiting = holdForApproval(state, asked({ id: "one" }), new Cancellation());
    await until(() => listHeld(other).length);
    const answers = [true, false].map((approved) => ({ approved, by: "operator" }));
    const won = await Promise.all([settle(state, "one", answers[0]), settle(other, "one", answers[1])]);
    expect([await waiting]).toEqual(answers.filter((_, index) => won[index]));
    const unanswered = asked({ deadline: Date.now() + 50 });
    expect(await holdForApproval(state, unanswered, new Cancellation())).toEqual({ approved: false });
  });

  it("bounds what an agent holds, and withdraws it when the agent leaves or the proxy dies", async () => {
    const { place, state } = await start();
    const child = place.spawn(`
      const [{ holdForApproval }, { Cancellation }] = [await load("agents/approvals"), await load("http/cancellation")];
      await Promise.all(Array.from({ length: 64 }, () => holdForApproval(state, ${JSON.stringify(asked())}, new Cancellation())))`);
    await until(() => listHeld(state).length === 64);
    await expect(holdForApproval(state, asked(), new Cancellation())).rejects.toMatchObject({ code: "overloaded" });
    await stop(child);
    expect(listHeld(state)).toEqual([]);
    const cancellation = new Cancellation();
    const leave = () => cancellation.cancel(new Error("left"));
    await expect(holdForApproval(state, asked(), cancellation, leave)).rejects.toThrow("left");
    await until(() => listHeld(state).length === 0);
  });
});

it("lets only its owner use, rebind or delete an MCP session", async () => {
  const { state } = await start();
  const owner = { origin: "https://a.test", rule: "r", agent: "coder", session: "s", credential: "c" };
  expect(await bindMcpSession(state, "id", owner)).toBe(true);
  for (const part of Object.keys(owner)) {
    const stranger = { ...owner, [part]: "other" };
    expect(() => checkMcpSession(state, "id", stranger)).toThrow(/not known/);
    expect(await bindMcpSession(state, "id", stranger)).toBe(part === "origin");
    await unbindMcpSession(state, "id", stranger);
  }
  checkMcpSession(state, "id", owner);
  await unbindMcpSession(state, "id", owner);
  expect(() => checkMcpSession(state, "id", owner)).toThrow(/not known/);
});
