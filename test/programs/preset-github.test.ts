import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import { expect, it } from "vitest";
import { LOOPBACK, PASSWORD, sendJson } from "../support/credentials.ts";
import { bareRepository } from "../support/git.ts";
import { certificateFor, run, startOrigin, startProxy, tempFolder } from "../support/index.ts";

const [UPLOADS, DOWNLOADS] = ["github-cloud.s3.amazonaws.com", "github-cloud.githubusercontent.com"];
const HOSTS = ["github.com", "api.github.com", "lfs.github.com", UPLOADS, DOWNLOADS];
const LOGIN = `Basic ${btoa(`x-access-token:${PASSWORD}`)}`;
const SHORT_LIVED = "RemoteAuth short-lived-3b7f19";
const REMOTE = "https://github.com/acme/site.git";
const OTHER_LINKS = '<https://api.github.com/docs>; rel="deprecation", <https://other.test/a?page=9>; rel="last"';

/** The preset, before one stand-in for all of GitHub's hosts. An upstream proxy leads their port 443 to it. */
async function startGitHub(keys) {
  const { folder, serveGit } = await bareRepository();
  const stored = new Map();
  const actionsFor = (oid) => {
    const header = { Authorization: SHORT_LIVED };
    return {
      download: { download: { href: `https://${DOWNLOADS}/alambic/media/7/${oid}` } },
      upload: {
        upload: { href: `https://${UPLOADS}/alambic/media/7/${oid}`, header },
        verify: { href: `https://lfs.github.com/acme/site/objects/${oid}/verify`, header },
      },
    };
  };
  function serve({ url, headers: { host } }, res, { body, bytes }) {
    if (host === UPLOADS) stored.set(url, bytes);
    if (host === "api.github.com" && url.endsWith("per_page=1")) {
      const next = '<https://api.github.com/repositories/7/issues?per_page=1&page=2>; rel="next"';
      res.setHeader("Link", `${next}, ${OTHER_LINKS}`);
    }
    if (host !== "github.com") return res.end(host === DOWNLOADS ? stored.get(url) : "{}");
    if (!url.endsWith("/objects/batch")) return serveGit(url, bytes, res);
    const { operation, objects } = JSON.parse(body);
    sendJson(res, {
      objects: objects.map((it) => ({ ...it, authenticated: true, actions: actionsFor(it.oid)[operation] })),
    });
  }
  const SNICallback = (host, done) => done(null, createSecureContext(certificateFor(host)));
  const github = await startOrigin(serve, { options: { SNICallback } });
  const upstream = await startOrigin(undefined, { host: "127.0.0.1", protocol: "http" });
  upstream.server.on("connect", (_req, socket) => {
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const onward = connect(github.port, "127.0.0.1");
    for (const end of [socket, onward]) end.on("error", () => {});
    socket.pipe(onward).pipe(socket);
  });
  const rulesWith = (more) => ({
    credentials: { key: { type: "basic", username: "x-access-token", secret: { file: "secret" } } },
    rules: [{ preset: "github", repositories: "acme/site", credential: "key", addresses: LOOPBACK, ...more }],
    upstream: { proxy: { url: upstream.url } },
    dns: { hosts: Object.fromEntries(HOSTS.map((host) => [host, "127.0.0.1"])) },
  });
  const proxy = await startProxy({ rules: rulesWith(keys), files: { secret: PASSWORD } });
  const home = tempFolder({ ".gitconfig": "[user]\nname = Test\nemail = test@example.test\n", asset: randomBytes(99) });
  const env = { HOME: home, REMOTE, BARE: folder, ...(await proxy.variables()) };
  return {
    proxy,
    home,
    reload: (more) => proxy.reload(rulesWith(more)),
    sh: (steps) => run("sh", ["-ec", steps], { cwd: home, env }),
    seen: (pattern) => github.requests.filter(({ url }) => pattern.test(url)),
  };
}

it("lets git clone and fetch, but push only once access is write", async () => {
  const { sh, seen, reload } = await startGitHub({});
  const fetched = await sh(`git init -b main seed; commit() { git -C "$1" commit --allow-empty -m "$2"; }
    commit seed one; git -C seed push "$BARE" main; git clone "$REMOTE" copy
    commit seed two; git -C seed push "$BARE" main; git -C copy pull; commit copy three; git -C copy log --format=%s`);
  expect(fetched.stdout, fetched.stderr).toMatch(/three\ntwo\none\n$/);

  expect((await sh("git -C copy push")).stderr).toContain("403");
  expect(seen(/\/git-receive-pack$/)).toEqual([]);

  await reload({ access: "write" });
  expect((await sh('git -C copy push; git -C "$BARE" log -1 --format=%s')).stdout).toBe("three\n");
  expect(new Set(seen(/./).map(({ headers }) => headers.authorization))).toEqual(new Set([LOGIN]));
});

it("lets a GraphQL query through, and no mutation", async () => {
  const { proxy, seen } = await startGitHub({ narrowed: true });
  const [query, mutation] = ["{ viewer { login } }", "mutation { addStar { id } }"].map((text) => ({
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ query: text }),
  }));
  expect((await proxy.request("https://api.github.com/graphql", query)).status).toBe(200);
  expect((await proxy.request("https://api.github.com/graphql", mutation)).code).toBe("body_denied");
  expect(seen(/./).map(({ body }) => body)).toEqual([query.body]);
});

it("pages through a list by the repository's name, and admits no repository by its number", async () => {
  const { proxy, seen } = await startGitHub({});
  const first = "https://api.github.com/repos/acme/site/issues?per_page=1";

  const { link } = (await proxy.request(first)).headers;
  expect(link).toBe(`<${first}&page=2>; rel="next", ${OTHER_LINKS}`);
  expect((await proxy.request(/<(.*?)>/.exec(link)[1])).status).toBe(200);
  expect((await proxy.request("https://api.github.com/repositories/8/issues?page=2")).code).toBe("no_rule");
  expect(seen(/./).map(({ url }) => `https://api.github.com${url}`)).toEqual([first, `${first}&page=2`]);
});

it("uploads LFS files only with lfsUploads, and keeps the credential from storage", async () => {
  const { sh, seen, reload, home } = await startGitHub({ access: "write" });
  const refused = await sh(`git lfs install; git init -b main site; cd site; git lfs track asset; cp ../asset .
    git add .; git commit -m one; git remote add origin "$REMOTE"; git -c lfs.transfer.maxretries=1 push origin main`);
  expect(refused.stderr).toContain(UPLOADS);
  expect(seen(/alambic/)).toEqual([]);

  await reload({ access: "write", lfsUploads: true });
  const { status, stderr } = await sh('git -C site push origin main; git clone "$REMOTE" copy');
  expect(status, stderr).toBe(0);
  expect(readFileSync(join(home, "copy/asset"))).toEqual(readFileSync(join(home, "asset")));
  expect(seen(/alambic|objects\/\w+\/verify/).map(({ method, headers }) => [method, headers.authorization])).toEqual([
    ["PUT", SHORT_LIVED],
    ["POST", SHORT_LIVED],
    ["GET", undefined],
  ]);
});
