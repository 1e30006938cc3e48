// One agent that speaks either version of HTTP, for tests that must hold on both.
import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { expect } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { answerOf, readAnswer } from "./client.ts";

export const WIRES = ["HTTP/1.1", "HTTP/2"];

let sessions = 0;

/** An agent in a session of its own, unless `claims` name one. */
export function agentOn(proxy, wire, claims = {}) {
  const { session = `session-${++sessions}` } = claims;
  const client = proxy.client({ ...claims, session });

  /** Sends a head. Gives `body` to write to, `answer` for the whole response, and `leave` to give up. */
  async function start(url, { method = "POST", headers = {} } = {}) {
    const begun = wire === "HTTP/2" ? await startHttp2(url, method, headers) : startHttp1(url, method, headers);
    begun.answer.catch(() => {});
    return begun;
  }

  function startHttp1(url, method, headers) {
    const body = client.start(url, { method, headers }).on("error", () => {});
    if (method !== "GET" && method !== "DELETE") body.flushHeaders();
    return { body, answer: once(body, "response").then(([res]) => readAnswer(res)), leave: () => body.destroy() };
  }

  async function startHttp2(url, method, headers) {
    const { pathname, search } = new URL(url);
    const connection = await client.http2(url);
    const body = connection.request({ ":method": method, ":path": pathname + search, ...headers });
    const read = async ([head]) => answerOf(head[":status"], head, await buffer(body));
    return {
      body,
      answer: once(
        body.on("error", () => {}),
        "response",
      ).then(read),
      leave: () => body.destroy(new Error("left")),
    };
  }

  async function request(url, { body = undefined, method = body ? "POST" : "GET", headers = {} } = {}) {
    const length = body ? { "content-length": Buffer.byteLength(body) } : {};
    const begun = await start(url, { method, headers: { ...length, ...headers } });
    begun.body.end(body);
    return begun.answer;
  }

  const post = (url, value, headers = {}) =>
    request(url, { body: JSON.stringify(value), headers: { "content-type": "application/json", ...headers } });

  /** Resolves once it is open, and rejects with the status of a refusal. */
  async function webSocket(url) {
    const socket = await client.tunnel(url);
    const ws = new WebSocket(url, { createConnection: () => socket.resume() }).on("error", () => {});
    await once(ws, "open");
    return ws;
  }

  return { session, client, start, request, post, webSocket };
}

/** Makes an origin echo WebSocket messages. Gives the list of those that it got. */
export function echoWebSockets(origin) {
  const server = new WebSocketServer({ noServer: true });
  const messages = [];
  origin.onUpgrade((...upgrade) =>
    server.handleUpgrade(...upgrade, (ws) => {
      ws.on("error", () => {}).on("message", (message) => messages.push(String(message)) && ws.send(message));
    }),
  );
  return messages;
}

/** Runs `explain` and `audit replay`, which must agree with the proxy's log, and send nothing. */
export async function expectOfflineAgreement(proxy, origin, explain, explained) {
  const before = [origin.requests.length, origin.connections];
  const [explanation, replay] = await Promise.all([
    proxy.cli("explain", "--json", ...explain),
    proxy.cli("audit", "replay"),
  ]);
  expect(JSON.parse(explanation.stdout || "{}"), explanation.stderr).toMatchObject(explained);
  expect(replay.status, replay.stdout + replay.stderr).toBe(0);
  expect([origin.requests.length, origin.connections]).toEqual(before);
  expect(proxy.output).not.toContain("internal error");
}
