// `npm run demo`: a real proxy between an agent and two origins, all on loopback.
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { ProxyAgent, request } from "undici";
import { createAuthority, generateKeys, leafIssuer } from "../dist/ca/certificates.js";
import { privatePem } from "../dist/state/keys.js";

const MAIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const SECRET = `demo_${randomBytes(12).toString("hex")}`;

const folder = mkdtempSync(join(tmpdir(), "postern-demo-"));
const env = { POSTERN_RULES: join(folder, "rules.yaml"), POSTERN_STATE: join(folder, "state") };
const originCa = createAuthority();
const received = [];
let proxy;

process.on("exit", () => {
  proxy?.kill("SIGKILL");
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});
process.on("SIGINT", () => process.exit(130)).on("SIGTERM", () => process.exit(143));

const heading = (title) => console.log(`\n${title}\n`);
const indented = (text) => console.log(text.trimEnd().replace(/^(?=.)/gm, "   "));
const say = (who, what) => indented(`${who.padEnd(20)}${what}`);

async function startOrigin(host, answer) {
  const { publicKey, privateKey } = generateKeys();
  const server = createServer({ key: privatePem(privateKey), cert: leafIssuer(originCa, publicKey)(host) });
  server.on("request", ({ method, url, headers }, response) => {
    received.push([`${host} got`, `${method} ${url}, Authorization: ${headers.authorization ?? "(none)"}`]);
    answer(url, response);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `https://${host}:${server.address().port}`;
}

/** Gives the address at which it listens. Only this process is given the secret. */
async function startProxy() {
  proxy = spawn(process.execPath, [MAIN, "serve", "--listen", "127.0.0.1:0"], { env: { ...env, API_TOKEN: SECRET } });
  let log = "";
  proxy.stderr.on("data", (chunk) => (log += chunk));
  for await (const line of createInterface(proxy.stdout)) {
    if (line.startsWith("postern listening on ")) return line.split(" ").at(-1);
  }
  throw new Error(`postern serve did not start:\n${log}`);
}

async function postern(...args) {
  return (await promisify(execFile)(process.execPath, [MAIN, ...args], { env })).stdout;
}

const files = await startOrigin("files.test", (_url, response) => response.end("the report"));
const api = await startOrigin("api.test", (url, response) => {
  if (url === "/report") response.writeHead(302, { location: `${files}/report.txt` }).end();
  else response.end("3 open orders");
});

const rules = `version: 1
credentials:
  shop: { type: bearer, secret: { env: API_TOKEN } }
rules:
  - id: read-shop
    origin: ${api}
    methods: [GET]
    credential: shop
    addresses: [127.0.0.1]
    redirects: { origins: ["${files}"], addresses: [127.0.0.1] }
upstream: { ca: [origin-ca.pem] }
dns: { hosts: { api.test: 127.0.0.1, files.test: 127.0.0.1 } }
`;
writeFileSync(env.POSTERN_RULES, rules);
writeFileSync(join(folder, "origin-ca.pem"), originCa.certificate.toString());
heading(`Postern starts with API_TOKEN=${SECRET} and these rules:`);
indented(rules);

// The agent knows only what `postern env` prints.
const variables = JSON.parse(await postern("env", "--proxy", await startProxy(), "--format", "json"));
const dispatcher = new ProxyAgent({
  uri: variables.HTTPS_PROXY,
  requestTls: { ca: readFileSync(variables.SSL_CERT_FILE) },
});

async function show(method, url) {
  const authorization = `Bearer ${variables.API_TOKEN}`;
  say("agent sent", `${method} ${url}, Authorization: ${authorization}`);
  const { statusCode, headers, body } = await request(url, { method, headers: { authorization }, dispatcher });
  const problem = headers["content-type"]?.startsWith("application/problem+json") && (await body.json());
  if (received.length === 0) say("origins got", "nothing");
  for (const [who, what] of received.splice(0)) say(who, what);
  say("agent got", `${statusCode} ${problem ? `${problem.code}: ${problem.detail}` : await body.text()}`);
}

heading("1. The agent holds a placeholder. The origin gets the real credential.");
await show("GET", `${api}/orders`);
heading("2. What no rule allows is refused, and never leaves.");
await show("DELETE", `${api}/orders`);
heading("3. A redirect to another origin is followed without the credential.");
await show("GET", `${api}/report`);

// Postern signs the end of its log as it stops.
await dispatcher.close();
proxy.kill("SIGTERM");
await once(proxy, "exit");

heading("4. The log is signed: postern audit verify");
indented(await postern("audit", "verify"));
heading("5. Each request is decided again from the log alone: postern audit replay");
indented(await postern("audit", "replay"));
