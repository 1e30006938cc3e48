import { generateKeyPairSync } from "node:crypto";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { beforeAll, describe, expect, it } from "vitest";
import { startOrigin, startProxy, tempFolder } from "../support/index.ts";

const SECRET = "captured-secret-0123456789";
const OTHER = "another-origins-secret-9876";
let api: Awaited<ReturnType<typeof startOrigin>>;
let rules: object;
let log: string;
let har: { request; response }[];

const entry = (path) => har.find(({ request }) => request.url.endsWith(path));

beforeAll(async () => {
  let counter = 0;
  api = await startOrigin((req, res, { body }) => {
    if (req.url === "/count") return res.end(`count ${++counter}`);
    if (req.url === "/large") return res.end(`${"x".repeat(4080)}${OTHER}${"y".repeat(9000)}`);
    if (req.url === "/zipped") return res.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("unzipped"));
    res.writeHead(201, { "set-cookie": "sid=from-the-origin", location: "https://files.test/a?signature=presigned" });
    res.end(`${req.headers.authorization} ${body}`);
  });
  const bearer = (env) => ({ type: "bearer", secret: { env } });
  rules = {
    agents: { coder: {}, other: {} },
    credentials: { key: bearer("KEY"), elsewhere: bearer("OTHER") },
    limits: { capturedBody: "4KiB" },
    rules: [
      api.rule({ paths: ["/own"], callerAuth: "keep", capture: true }),
      api.rule({ paths: ["/unrecorded"] }),
      api.rule({ credential: "key", agents: ["*"], capture: true }),
    ],
  };
  const proxy = await startProxy({ rules, env: { KEY: SECRET, OTHER } });
  await proxy.request(`${api.url}/echo`, { method: "POST", body: `leak ${OTHER}`, headers: { "x-note": "kept" } });
  await proxy.request(`${api.url}/own`, { method: "HEAD", headers: { authorization: "Bearer callers-own" } });
  for (const path of ["/count", "/count", "/large", "/zipped", "/unrecorded", "/q?token=abc"])
    await proxy.request(api.url + path);
  await proxy.kill("SIGTERM");
  log = join(tempFolder(), "copy");
  cpSync(join(proxy.state, "audit"), log, { recursive: true });
  har = JSON.parse(await proxy.stdoutOf("audit", "export", "--format", "har")).log.entries;
});

describe("capture", () => {
  it("keeps headers and bodies for the rules that ask, and exports them", () => {
    expect(entry("/echo").request.headers).toContainEqual({ name: "x-note", value: "kept" });
    expect(entry("/echo").request.postData.text).toBe(`leak ${"*".repeat(OTHER.length)}`);
    expect(entry("/zipped").response.content).toMatchObject({ text: "unzipped", size: "unzipped".length });
    expect(entry("/unrecorded").response.headers).toEqual([]);
  });

  it("keeps no secret, cookie or signature, not even the part before the limit", () => {
    const exported = JSON.stringify(har);
    for (const hidden of [SECRET, OTHER.slice(0, 12), "callers-own", "from-the-origin", "presigned"]) {
      expect(exported).not.toContain(hidden);
    }
    expect(entry("/large").response.content.comment).toBe("only the start was captured");
    expect(entry("/large").response.content.text).toMatch(/^x{3000,4080}$/);
  });
});

describe("playback", () => {
  it("answers from the recording in order, with no secret, lookup or connection", async () => {
    const [seen, connections] = [api.requests.length, api.connections];
    const proxy = await startProxy({ rules, args: ["--playback", log] });
    const get = (path, options = {}) => proxy.request(api.url + path, options);
    expect([(await get("/count")).text, (await get("/count")).text, (await get("/count")).text]).toEqual([
      "count 1",
      "count 2",
      "count 2",
    ]);
    expect((await proxy.client({ session: "again" }).request(`${api.url}/count`)).text).toBe("count 1");
    expect((await get("/echo", { method: "POST", body: `leak ${OTHER}` })).status).toBe(201);
    expect((await get("/q?token=abc")).status).toBe(201);

    expect((await get("/echo", { method: "POST", body: "something else" })).code).toBe("denied");
    expect((await get("/unrecorded")).code).toBe("denied");
    expect((await proxy.client({ agent: "other" }).request(`${api.url}/count`)).code).toBe("denied");
    await expect(get("/large")).rejects.toThrow();

    expect([api.requests.length, api.connections, proxy.dns.queries.length]).toEqual([seen, connections, 0]);
    expect((await proxy.exchanges()).map(({ sent }) => sent)).toEqual(Array(10).fill(false));
  });

  it("refuses a recording whose capture was edited", async () => {
    const edited = join(tempFolder(), "edited");
    cpSync(log, edited, { recursive: true });
    const file = join(edited, readdirSync(edited)[0]);
    writeFileSync(file, readFileSync(file, "utf8").replace(btoa("count 1"), btoa("count 9")));
    await expect(startProxy({ rules, args: ["--playback", edited] })).rejects.toThrow("failed verification");
    const stranger = generateKeyPairSync("ed25519").publicKey.export({ type: "spki", format: "pem" });
    const args = ["--playback", log, "--key", join(tempFolder({ "other.pub": stranger }), "other.pub")];
    await expect(startProxy({ rules, args })).rejects.toThrow("failed verification");
  });
});
