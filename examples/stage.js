// A real proxy, an agent and some origins, all on loopback.
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { ProxyAgent } from "undici";
import { createAuthority, generateKeys, leafIssuer } from "../dist/ca/certificates.js";
import { privatePem } from "../dist/state/keys.js";

const MAIN = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));
const originCa = createAuthority();

export const SECRET = `demo_${randomBytes(12).toString("hex")}`;
export const heading = (title) => console.log(`\n${title}\n`);
export const indented = (text) => console.log(text.trimEnd().replace(/^(?=.)/gm, "   "));

/** Gives its URL. */
export async function startOrigin(host, handler) {
  const { publicKey, privateKey } = generateKeys();
  const server = createServer({ key: privatePem(privateKey), cert: leafIssuer(originCa, publicKey)(host) }, handler);
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `https://${host}:${server.address().port}`;
}

/** Starts `postern serve` with its rules and state in `folder`. Only that process is given the secret. */
export async function startProxy(folder, rules) {
  const env = { POSTERN_RULES: join(folder, "rules.yaml"), POSTERN_STATE: join(folder, "state") };
  writeFileSync(env.POSTERN_RULES, rules);
  writeFileSync(join(folder, "origin-ca.pem"), originCa.certificate.toString());
  const child = spawn(process.execPath, [MAIN, "serve", "--listen", "127.0.0.1:0"], {
    env: { ...env, API_TOKEN: SECRET },
  });
  process.prependListener("exit", () => child.kill("SIGKILL"));
  const url = await listening(child);
  const postern = async (...args) => (await promisify(execFile)(process.execPath, [MAIN, ...args], { env })).stdout;
  const dispatchers = [];
  return {
    postern,
    /** An agent knows only what `postern env` prints. */
    async agent(...args) {
      const variables = JSON.parse(await postern("env", "--proxy", url, "--format", "json", ...args));
      const requestTls = { ca: readFileSync(variables.SSL_CERT_FILE) };
      dispatchers.push(new ProxyAgent({ uri: variables.HTTPS_PROXY, requestTls }));
      return { variables, dispatcher: dispatchers.at(-1) };
    },
    /** Postern signs the end of its log as it stops. */
    async stop() {
      await Promise.all(dispatchers.map((dispatcher) => dispatcher.close()));
      child.kill("SIGTERM");
      await once(child, "exit");
    },
  };
}

async function listening(child) {
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  for await (const line of createInterface(child.stdout)) {
    if (line.startsWith("postern listening on ")) return line.split(" ").at(-1);
  }
  throw new Error(`postern serve did not start:\n${log}`);
}
