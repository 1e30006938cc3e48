import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { createLogin } from "../../src/console/login.ts";
import { announcedListeners } from "../../src/state/listeners.ts";
import { writeChain } from "../audit/logs.ts";
import { cleanUp, postern, stop, tempFolder, until } from "../support/scratch.ts";
import { holdRequest, openState, startConsole } from "./console.ts";

const started = async () => startConsole(["--log", (await writeChain(["confidential"])).folder]);

it("tells nothing of the log without the token", async () => {
  const { send, logIn, link } = await started();
  for (const authorization of ["", "Bearer ", "Bearer wrong", `Bearer ${link.hash.slice(1)}`]) {
    expect(await send("/api/exchanges", { headers: { authorization } })).toMatchObject({ status: 401 });
  }
  expect((await send("/api/exchanges", await logIn())).text).toContain("confidential");
});

it("takes a link once, prints one more on request, and never prints the token", async () => {
  const { send, logIn, link, links, output } = await started();
  expect((await send("/api/login", { body: "guess" })).status).toBe(401);
  const { token } = await logIn();
  for (const body of [link.hash.slice(1), ""]) expect((await send("/api/login", { body })).status).toBe(401);
  for (const _ of [1, 2, 3]) expect((await send("/api/link", { body: "" })).text).toBe("{}");
  const next = await until(() => links()[1]);
  expect((await send("/api/login", { body: next.hash.slice(1) })).status).toBe(200);
  expect(links()).toHaveLength(2);
  expect(output()).not.toContain(token);
});

it("lets an unused link expire", () => {
  vi.useFakeTimers();
  cleanUp(vi.useRealTimers);
  const tickets = [];
  const login = createLogin((ticket) => tickets.push(ticket));
  login.offer();
  vi.advanceTimersByTime(10 * 60_000);
  expect(login.redeem(tickets[0])).toBeUndefined();
  login.offer();
  expect(login.admits(`Bearer ${login.redeem(tickets[1])}`)).toBe(true);
});

it("refuses another Host or Origin, token or not", async () => {
  const { send, logIn, link } = await started();
  const { headers } = await logIn();
  const statusWith = async (more) => (await send("/api/status", { headers: { ...headers, ...more } })).status;
  for (const host of [`rebound.test:${link.port}`, "127.0.0.1:1"]) expect(await statusWith({ host })).toBe(403);
  for (const origin of ["https://other.test", "null", "http://127.0.0.1:1"])
    expect(await statusWith({ origin })).toBe(403);
  expect(await statusWith({ origin: link.origin })).toBe(200);
  expect(await statusWith({ host: `localhost:${link.port}` })).toBe(200);
});

it("refuses a body past the limit before it comes, and serves no other file", async () => {
  const { send, logIn } = await started();
  const { headers } = await logIn();
  expect((await send("/api/trial", { body: "x", headers: { ...headers, "content-length": 11 << 20 } })).status).toBe(
    413,
  );
  expect((await send("/..%2fserver.js", { headers })).status).toBe(404);
});

it.each([
  [["--listen", "0.0.0.0:0"], "only on loopback"],
  [["--listen", "[::]:0"], "only on loopback"],
  [["--listen", "example.test:0"], "only on loopback"],
  [["--listen", "8878"], "HOST:PORT"],
  [["--log", "/no/such/log"], "there is nothing at"],
  [["--log", import.meta.filename], "not a Postern audit log"],
  [["--key", import.meta.filename], "not an Ed25519 key"],
])("does not start with %j", async (args, message) => {
  const { status, stderr } = await postern(["console", ...args], { env: { HOME: tempFolder() } });
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});

it.each(["before", "after"])("announces its port while it runs, in a state folder made %s it starts", async (order) => {
  const path = join(tempFolder(), "state");
  const early = order === "before" ? await openState(path) : undefined;
  const { child, link } = await startConsole(["--state", path]);
  const { state } = early ?? (await openState(path));
  async function listeners() {
    await state.current();
    return announcedListeners(state);
  }
  await expect.poll(listeners, { timeout: 20_000 }).toEqual([{ host: "127.0.0.1", port: Number(link.port) }]);
  await stop(child, "SIGTERM");
  expect(await listeners()).toEqual([]);
});

it("settles a held request only with the token, from its own page, and once", async () => {
  const { state, path } = await openState();
  const { send, logIn } = await startConsole(["--state", path]);
  const api = await logIn();
  const settled = holdRequest(state, "one", "body");
  await until(async () => (await api("held")).requests.length === 1);
  const approve = async (headers) => (await send("/api/approve", { body: "one", headers })).status;
  expect([await approve({}), await approve({ ...api.headers, origin: "https://other.test" })]).toEqual([401, 403]);
  await api("deny", "one");
  expect([await approve(api.headers), (await settled).approved]).toEqual([409, false]);
});

it("writes nothing when it reads a copy, and stops in good order", async () => {
  const { folder } = await writeChain(["a"]);
  const state = join(tempFolder(), "state");
  const { child, logIn } = await startConsole(["--log", folder, "--state", state]);
  await logIn();
  expect(await stop(child, "SIGTERM")).toBe(0);
  expect([existsSync(state), readdirSync(folder).length]).toEqual([false, 1]);
});
