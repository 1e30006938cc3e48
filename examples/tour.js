// What Postern does, in five steps.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { request } from "undici";
import { heading, indented, SECRET, startOrigin, startProxy } from "./stage.js";

const folder = mkdtempSync(join(tmpdir(), "postern-demo-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));

const received = [];
const say = (who, what) => indented(`${who.padEnd(20)}${what}`);
const startWitness = (host, answer) =>
  startOrigin(host, ({ method, url, headers }, response) => {
    received.push([`${host} got`, `${method} ${url}, Authorization: ${headers.authorization ?? "(none)"}`]);
    answer(url, response);
  });

const files = await startWitness("files.test", (_url, response) => response.end("the report"));
const api = await startWitness("api.test", (url, response) => {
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
heading(`Postern starts with API_TOKEN=${SECRET} and these rules:`);
indented(rules);

const proxy = await startProxy(folder, rules);
const { variables, dispatcher } = await proxy.agent();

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

await proxy.stop();

heading("4. The log is signed: postern audit verify");
indented(await proxy.postern("audit", "verify"));
heading("5. Each request is decided again from the log alone: postern audit replay");
indented(await proxy.postern("audit", "replay"));
