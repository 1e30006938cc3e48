import { expect } from "vitest";
import { requestHttp2 } from "./client.ts";
import { startOrigin } from "./origin.ts";
import { startProxy } from "./proxy.ts";
import { until } from "./scratch.ts";

const KEYS = { alpha: "alpha-key-4f9c2e71", beta: "beta-key-b80d63a5", rotated: "rotated-key-17e5c0d2" };
const OVERLAPPING = 60;

/** The clients for `isolationSequence`. Each gives a function that sends one GET and reads its answer. */
export function overHttp1(proxy) {
  return (url, headers) => proxy.request(url, { headers });
}

export async function overHttp2(proxy, origin) {
  const session = await proxy.client().http2(origin.url);
  return (url, headers) => requestHttp2(session, { ":path": url.slice(origin.url.length), ...headers });
}

function accountOf({ headers }) {
  return Object.keys(KEYS).find((name) => headers.authorization === `Bearer ${KEYS[name]}`);
}

/**
 * Two records, alpha and beta, on one origin that refuses a cookie of the other account. Call it inside a test.
 * `protocol` is the origins'. `rules` are further top-level keys of the rules file, or a function that is given
 * `{ api, elsewhere }` and returns them. `env` and `files` go to `startProxy`.
 */
export async function isolationSequence({
  protocol = "https",
  client = overHttp1,
  rules = {},
  env = {},
  files = {},
} = {}) {
  const held = [];
  const elsewhere = await startOrigin(undefined, { host: "elsewhere.test", protocol });
  const api = await startOrigin(
    (req, res, seen) => {
      const account = accountOf(seen);
      const { cookie } = seen.headers;
      const answer = (status, headers = {}) => res.writeHead(status, headers).end(account);
      if (cookie !== undefined && cookie !== `account=${account}`) return answer(409);
      if (req.url === "/login") return answer(200, { "set-cookie": `account=${account}; Path=/` });
      if (req.url === "/away") return answer(302, { location: `${elsewhere.url}/landed` });
      if (req.url === "/held") return held.push(() => answer(307, { location: "/after" }));
      return answer(Number(/^\/status\/(\d+)/.exec(req.url)?.[1] ?? 200));
    },
    { protocol },
  );
  const extra = typeof rules === "function" ? await rules({ api, elsewhere }) : rules;
  const record = (name) => ({ type: "bearer", secret: { file: name } });
  const redirects = { origins: [elsewhere.url], addresses: ["127.0.0.1"] };
  const proxy = await startProxy({
    rules: {
      ...extra,
      credentials: { alpha: record("alpha"), beta: record("beta"), ...extra.credentials },
      rules: [api.rule({ credential: ["alpha", "beta"], redirects }), ...(extra.rules ?? [])],
    },
    env,
    files: { alpha: KEYS.alpha, beta: KEYS.beta, ...files },
  });
  const send = await client(proxy, api);
  const as = (name, path, headers = {}) => send(api.url + path, { "postern-credential": name, ...headers });
  /** What the origin has received since the last call. */
  let known = 0;
  const news = () => {
    const fresh = api.requests.slice(known);
    known = api.requests.length;
    return fresh.map((seen) => [seen.url, accountOf(seen), seen.headers.cookie]);
  };

  // Alpha is given a cookie, and beta sends none of it.
  expect((await as("alpha", "/login")).headers["set-cookie"]).toBeUndefined();
  await as("alpha", "/me");
  await as("beta", "/me", { cookie: "account=alpha" });
  await as("beta", "/login");
  expect(news()).toEqual([
    ["/login", "alpha", undefined],
    ["/me", "alpha", "account=alpha"],
    ["/me", "beta", undefined],
    ["/login", "beta", undefined],
  ]);

  // Both overlap under load.
  const names = Array.from({ length: OVERLAPPING }, (_, i) => (i % 2 ? "alpha" : "beta"));
  const answers = await Promise.all(names.map((name, i) => as(name, `/load/${i}`)));
  expect(answers.map(({ status, text }) => [status, text])).toEqual(names.map((name) => [200, name]));
  expect(news().sort()).toEqual(names.map((name, i) => [`/load/${i}`, name, `account=${name}`]).sort());

  // A 401 or 403 never brings in the other record.
  for (const status of [401, 403]) {
    expect((await as("alpha", `/status/${status}`)).status).toBe(status);
    expect(news()).toEqual([[`/status/${status}`, "alpha", "account=alpha"]]);
  }

  // A redirect to another origin carries no login, cookie or key.
  const own = { authorization: "Bearer own", cookie: "own=1", "x-api-key": "own", "x-tenant": "own" };
  expect((await as("alpha", "/away", own)).text).toBe("ok");
  expect(news()).toEqual([["/away", "alpha", "account=alpha"]]);
  expect(elsewhere.requests.map(({ url }) => url)).toEqual(["/landed"]);
  expect(JSON.stringify(elsewhere.requests[0].rawHeaders)).not.toMatch(/authorization|cookie|key|own|alpha/i);

  // A request held open across a rotation finishes on the old record. A new one has an empty jar; beta keeps its own.
  const pending = as("alpha", "/held");
  await until(() => held.length === 1);
  proxy.write({ alpha: KEYS.rotated });
  expect(await proxy.reload()).toBe(true);
  await as("alpha", "/new");
  await as("beta", "/still");
  held[0]();
  expect((await pending).text).toBe("alpha");
  expect(news()).toEqual([
    ["/held", "alpha", "account=alpha"],
    ["/new", "rotated", undefined],
    ["/still", "beta", "account=beta"],
    ["/after", "alpha", "account=alpha"],
  ]);

  // No connection ever served two accounts, and the log shows a pool for each.
  const connections = new Set(api.requests.map((seen) => seen.connection));
  expect(new Set(api.requests.map((seen) => `${seen.connection} ${accountOf(seen)}`)).size).toBe(connections.size);
  await proxy.kill("SIGTERM");
  const exchanges = await proxy.exchanges();
  const poolOf = (path) => exchanges.find(({ url }) => url === api.url + path).pool;
  expect(new Set(["/login", "/new", "/still"].map(poolOf)).size).toBe(3);
  expect(poolOf("/held")).toBe(poolOf("/login"));
  expect(poolOf("/still")).toBe(poolOf("/load/0"));
  return { proxy, api, elsewhere, exchanges };
}
