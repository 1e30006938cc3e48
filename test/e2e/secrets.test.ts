import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { startProxy, tempFolder, until } from "../support/index.ts";
import { startScriptedOrigin } from "../support/scripted.ts";

const SAVED = { lf: "token\n", crlf: "token\r\n", bom: "\ufefftoken\r\n\r\n", bare: "token" };
const UNUSABLE = {
  empty: "",
  blank: " \n",
  lines: "token\r\nX-Admin: 1\n",
  utf16: Buffer.from("\ufefftoken", "utf16le"),
};
const bearer = (secret) => ({ type: "bearer", secret });
const files = { ...SAVED, ...UNUSABLE };
const credentials = {
  ...Object.fromEntries([...Object.keys(files), "missing"].map((file) => [file, bearer({ file })])),
  unset: bearer({ env: "UNSET" }),
  failing: bearer({ command: [process.execPath, "-e", "console.log('half'); process.exit(1)"] }),
  basic: { type: "basic", username: "zoë", secret: { env: "PASSWORD" } },
  query: { type: "query", name: "key", secret: { env: "PASSWORD" } },
  none: { type: "none" },
  jarless: { ...bearer({ file: "bare" }), cookies: false },
};
// Makes the search for a method override throw, as a fault in any check might.
const FAULT = `globalThis.URLSearchParams = class extends URLSearchParams {
  constructor(query) { if (query === "?method=fault") throw new Error("a fault"); super(query); }
};`;
const api = await startScriptedOrigin();
const proxy = await startProxy({
  rules: {
    agents: { coder: {}, other: {} },
    credentials,
    rules: [api.rule({ agents: ["*"], credential: Object.keys(credentials) })],
  },
  files,
  env: { PASSWORD: "p:ä&s+ s", NODE_OPTIONS: `--require ${tempFolder({ "fault.cjs": FAULT })}/fault.cjs` },
});

const using = (credential, path = "/", client = proxy) =>
  client.request(api.url + path, { headers: { "postern-credential": credential, authorization: "Basic bWluZQ==" } });
const received = (name) => api.requests.map(({ headers }) => headers[name]);

it.each(Object.keys(SAVED))("reads the same secret from a file saved as %s", async (file) => {
  await using(file);
  expect(received("authorization")).toEqual(["Bearer token"]);
});

it("sends a basic login in UTF-8", async () => {
  await using("basic");
  expect(received("authorization")).toEqual([`Basic ${Buffer.from("zoë:p:ä&s+ s").toString("base64")}`]);
});

it.each(["/a", "/a?", "/a?q=1&key=mine"])("adds a query credential to %s, escaped and once", async (path) => {
  await using("query", path);
  const keys = api.requests.map(({ url }) => new URL(url, api.url).searchParams.getAll("key"));
  expect([keys, received("authorization")]).toEqual([[["p:ä&s+ s"]], [undefined]]);
});

it("keeps the cookies of a record with no secret apart for each agent and session", async () => {
  api.handle = (req, res) => res.setHeader("set-cookie", `who=${req.url.slice(1)}`).end();
  const clients = [{ session: "a" }, { session: "b" }, { agent: "other", session: "a" }].map((it) => proxy.client(it));
  for (const _ of [1, 2]) {
    for (const [who, client] of clients.entries()) {
      expect((await using("none", `/${who}`, client)).headers["set-cookie"]).toBe(undefined);
    }
  }
  expect(received("cookie")).toEqual([undefined, undefined, undefined, "who=0", "who=1", "who=2"]);
  expect(new Set(received("authorization"))).toEqual(new Set([undefined]));
});

it("keeps no cookie under cookies: false", async () => {
  api.handle = (_req, res) => res.setHeader("set-cookie", "a=1").end();
  for (const _ of [1, 2]) await using("jarless");
  expect(received("cookie")).toEqual([undefined, undefined]);
});

describe("in doubt, refuse", () => {
  it.each([...Object.keys(UNUSABLE), "missing", "unset", "failing"])(
    "sends nothing for the secret %s",
    async (name) => {
      expect([await using(name), api.requests]).toMatchObject([{ status: 502, code: "credential_unavailable" }, []]);
    },
  );

  it("takes a fault in a check for a refusal, and serves the next request", async () => {
    expect([(await using("bare", "/?method=fault")).code, api.requests]).toEqual(["upstream_failed", []]);
    await until(() => proxy.output.includes("Error: a fault"));
    expect((await using("bare")).text).toBe("ok");
  });

  it("sends nothing while the log cannot be written, and recovers", async () => {
    const folder = join(proxy.state, "audit");
    rmSync(folder, { recursive: true });
    writeFileSync(folder, "");
    await until(async () => (await using("bare")).code === "audit_unavailable");
    expect((await using("bare", "/unrecorded")).code).toBe("audit_unavailable");
    expect(api.lines()).not.toContain("GET /unrecorded");
    rmSync(folder);
    await until(async () => (await using("bare")).text === "ok");
  });
});
