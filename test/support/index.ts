/**
 * The one test harness. All of it runs on loopback, and is closed when the test (or, from `beforeAll`, the file) ends.
 *
 *   const api = await startOrigin((req, res) => res.end("hi"), { host: "api.test", protocol: "https" }); // "http", "h2"
 *   const proxy = await startProxy({
 *     rules: { credentials: { key: { type: "bearer", secret: { env: "KEY" } } }, rules: [api.rule({ credential: "key" })] },
 *     env: { KEY: "secret" },
 *   });
 *   const answer = await proxy.request(`${api.url}/a`, { method: "POST", headers: { cookie: "x" }, body: "b" });
 *   answer.status, .headers, .text, .body, .code (of a refusal);  api.requests[0].headers, .body;  api.connections
 *
 * `startProxy` runs the built command (run `tsc` first), and fills in `version`, `dns` and `upstream.ca` for the
 * origins started so far. See `Postern` in proxy.ts (token, reload, kill, restart, cli, exchanges) and `createClient`
 * in client.ts (`proxy.client({ agent })`: request, open, tunnel, socket, http2).
 */
export * from "./client.ts";
export * from "./dns.ts";
export * from "./origin.ts";
export * from "./proxy.ts";
export * from "./scratch.ts";
