import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { holdForApproval, previewOf } from "../../src/agents/approvals.ts";
import { Cancellation } from "../../src/http/cancellation.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { openSharedState } from "../../src/state/open.ts";
import { KEYS } from "../audit/logs.ts";
import { cleanUp, launch, MAIN, tempFolder, until } from "../support/scratch.ts";

export function keyFile() {
  return join(tempFolder({ "audit.pub": KEYS.publicKey.export({ type: "spki", format: "pem" }) }), "audit.pub");
}

/** A proxy's side of a state folder. */
export async function openState(path = tempFolder()) {
  const state = await openSharedState({ folder: openStateFolder(path), onError: console.error });
  cleanUp(() => state.close());
  return { state, path };
}

export function holdRequest(state, id, body) {
  const who = { agent: "coder", session: "s", credential: "deploy-key" };
  const what = { method: "POST", url: `https://api.test/${id}`, body: previewOf(Buffer.from(body)) };
  return holdForApproval(state, { id, ...who, ...what, deadline: Date.now() + 50_000 }, new Cancellation());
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
