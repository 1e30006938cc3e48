import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { KEYS } from "../audit/logs.ts";
import { launch, MAIN, tempFolder, until } from "../support/scratch.ts";

export function keyFile() {
  return join(tempFolder({ "audit.pub": KEYS.publicKey.export({ type: "spki", format: "pem" }) }), "audit.pub");
}

/** Runs the built `postern console`. `links` gives the links that it has printed so far. */
export async function startConsole(args, env = { HOME: tempFolder() }) {
  const child = launch(process.execPath, [MAIN, "console", ...args], { env });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const links = () => [...output.matchAll(/console at (\S+)\n/g)].map(([, link]) => new URL(link));
  const link = await until(() => links()[0]);

  async function send(path, { body = undefined, headers = {} } = {}) {
    const options = { method: body === undefined ? "GET" : "POST", headers, agent: false };
    const response = await new Promise((resolve, reject) => {
      request(link.origin + path, options, resolve)
        .on("error", reject)
        .end(body);
    });
    return { status: response.statusCode, headers: response.headers, text: await text(response) };
  }

  /** Gives a function that calls the API, once the log has been read and verified. */
  async function logIn() {
    const { token } = JSON.parse((await send("/api/login", { body: link.hash.slice(1) })).text);
    const headers = { authorization: `Bearer ${token}` };
    const api = async (path, body = undefined) => JSON.parse((await send(`/api/${path}`, { body, headers })).text);
    await until(async () => (await api("status")).chain);
    return Object.assign(api, { token, headers });
  }

  return { child, link, links, send, logIn, output: () => output };
}
