import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runServer } from "verdaccio";
import { expect, it } from "vitest";
import { received, SECRET, startAgent } from "../support/clients.ts";
import { cleanUp, run, startOrigin, tempFolder } from "../support/index.ts";

/** Serves the repositories under `root` with git's own CGI program. */
function gitBackend(root) {
  return async (req, res, { bytes }) => {
    const [path, query = ""] = req.url.split("?");
    const env = {
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: "1",
      GIT_PROTOCOL: req.headers["git-protocol"],
      REMOTE_USER: "coder",
      REQUEST_METHOD: req.method,
      PATH_INFO: path,
      QUERY_STRING: query,
      CONTENT_TYPE: req.headers["content-type"],
      HTTP_CONTENT_ENCODING: req.headers["content-encoding"],
    };
    const file = join(root, "answer");
    await run("sh", ["-c", 'git http-backend > "$0"', file], { env, input: bytes });
    const answer = readFileSync(file);
    const end = answer.indexOf("\r\n\r\n");
    const lines = answer.toString("latin1", 0, end).split("\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
    res.writeHead(Number.parseInt(Status, 10), headers).end(answer.subarray(end + 4));
  };
}

it("git pushes and clones", async () => {
  const root = tempFolder();
  await run("git", ["init", "--bare", "--initial-branch=main", join(root, "site.git")]);
  const origin = await startOrigin(gitBackend(root), { host: "git.test" });
  // Past 1 MiB, git sends a push in chunks. With libcurl 7.88 it can hang on one that ends at the edge of HTTP/2's
  // window (https://github.com/git/git/pull/1608), and this size lies between two edges.
  const content = randomBytes(1280 * 1024);
  const credential = { type: "basic", username: "x-access-token" };
  const { sh, home } = await startAgent([origin], { credential, files: { "work/data": content } });
  const git = (...args) =>
    sh("git", "-C", "work", "-c", "user.name=test", "-c", "user.email=test@example.test", ...args);

  await git("init");
  await git("add", "data");
  await git("commit", "-m", "Add data");
  await git("push", `${origin.url}/site.git`, "HEAD:refs/heads/main");
  await sh("git", "clone", `${origin.url}/site.git`);

  expect(readFileSync(join(home, "site/data")).equals(content)).toBe(true);
  const basic = `Basic ${btoa(`x-access-token:${SECRET}`)}`;
  expect([...new Set(received(origin))]).toEqual([
    `GET /site.git/info/refs?service=git-receive-pack ${basic}`,
    `POST /site.git/git-receive-pack ${basic}`,
    `GET /site.git/info/refs?service=git-upload-pack ${basic}`,
    `POST /site.git/git-upload-pack ${basic}`,
  ]);
});

/** Verdaccio with no uplink, closed to all but one user. Gives that user's token. */
async function startVerdaccio() {
  const folder = tempFolder();
  const server = await runServer({
    self_path: folder,
    configPath: join(folder, "config.yaml"),
    storage: join(folder, "storage"),
    auth: { htpasswd: { file: join(folder, "htpasswd") } },
    packages: { "**": { access: "$authenticated", publish: "$authenticated" } },
    web: { enable: false },
    log: { type: "stdout", level: "fatal" },
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close());
  const signUp = await fetch(`http://127.0.0.1:${server.address().port}/-/user/org.couchdb.user:coder`, {
    method: "PUT",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ name: "coder", password: SECRET }),
  });
  const origin = await startOrigin(server.listeners("request")[0], { host: "npm.test", streaming: true });
  return { origin, token: (await signUp.json()).token };
}

it("npm publishes and installs a private scoped package", async () => {
  const { origin, token } = await startVerdaccio();
  const files = {
    // npm will not publish unless it believes that it is logged in.
    ".npmrc": `registry=${origin.url}\n//${origin.authority}/:_authToken=anything\nupdate-notifier=false\naudit=false\n`,
    "widget/package.json": JSON.stringify({ name: "@acme/widget", version: "1.0.0" }),
    "widget/index.js": "module.exports = 42;",
  };
  const { sh, home } = await startAgent([origin], { secret: token, files });

  await sh("npm", "publish", "./widget");
  await sh("npm", "install", "--prefix", "app", "--cache", "empty", "@acme/widget");

  expect(readFileSync(join(home, "app/node_modules/@acme/widget/index.js"), "utf8")).toBe(files["widget/index.js"]);
  expect(new Set(received(origin))).toEqual(
    new Set([
      `PUT /@acme%2fwidget Bearer ${token}`,
      `GET /@acme%2fwidget Bearer ${token}`,
      `GET /@acme/widget/-/widget-1.0.0.tgz Bearer ${token}`,
    ]),
  );
});

it.each([
  ["pip", ["python3", "-m", "pip", "install", "--disable-pip-version-check"]],
  ["uv", ["uv", "pip", "install", "--no-python-downloads"]],
])("%s installs from a private index", async (_name, install) => {
  const wheel = "widget-1.0-py3-none-any.whl";
  const cwd = tempFolder({
    "widget.py": "answer = 42\n",
    "widget-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: widget\nVersion: 1.0\n",
    "widget-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "widget-1.0.dist-info/RECORD": "widget.py,,\n",
  });
  await run("python3", ["-m", "zipfile", "-c", wheel, "widget.py", "widget-1.0.dist-info"], { cwd });
  const origin = await startOrigin(
    (req, res) => {
      if (req.url.endsWith(".whl")) res.end(readFileSync(join(cwd, wheel)));
      else res.setHeader("content-type", "text/html").end(`<!DOCTYPE html><a href="/${wheel}">${wheel}</a>`);
    },
    { host: "index.test" },
  );
  const { sh, home } = await startAgent([origin]);

  await sh(...install, "--target", "site", "--index-url", `${origin.url}/simple`, "widget");

  expect(readFileSync(join(home, "site/widget.py"), "utf8")).toBe("answer = 42\n");
  expect([...new Set(received(origin).filter((line) => !line.startsWith("HEAD")))]).toEqual([
    `GET /simple/widget/ Bearer ${SECRET}`,
    `GET /${wheel} Bearer ${SECRET}`,
  ]);
});
