import { launch, run, tempFolder } from "./scratch.ts";

/** An empty repository. `serveGit` answers a request of git's smart HTTP protocol from it, whatever the path. */
export async function bareRepository() {
  const folder = tempFolder();
  await run("git", ["init", "--bare", "--initial-branch=main", folder]);
  function serveGit(url, bytes, res) {
    const [, listing, service] = /(\?service=)?git-(upload-pack|receive-pack)$/.exec(url) ?? [];
    if (!service) return res.writeHead(404).end();
    const git = launch("git", [service, "--stateless-rpc", ...(listing ? ["--advertise-refs"] : []), folder]);
    res.setHeader("content-type", `application/x-git-${service}-${listing ? "advertisement" : "result"}`);
    const title = `# service=git-${service}\n`;
    if (listing) res.write(`${(title.length + 4).toString(16).padStart(4, "0")}${title}0000`);
    git.stdin.on("error", () => {}).end(bytes);
    git.stdout.pipe(res);
  }
  return { folder, serveGit };
}
