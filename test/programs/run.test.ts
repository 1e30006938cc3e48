import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { shellWord } from "../../src/cli/variables.ts";
import {
  cleanUp,
  jsonLines,
  launch,
  MAIN,
  ORIGIN_CA,
  postern,
  run,
  startOrigin,
  tempFolder,
  until,
  writeFiles,
} from "../support/index.ts";

const SECRET = "the-real-secret-0123456789";

/** A home folder with a project in it. Postern's files are in `config`, which may lie in the project. */
function laptop({ config = "postern", rules = {}, files = {}, env = {} } = {}) {
  const home = tempFolder({
    "project/README": "hello",
    [`${config}/key`]: SECRET,
    [`${config}/ca.pem`]: ORIGIN_CA,
    ...files,
  });
  const setRules = (more) => {
    const credentials = { key: { type: "bearer", secret: { file: "key" } } };
    const common = {
      version: 1,
      credentials,
      rules: [],
      dns: { hosts: { "api.test": "127.0.0.1" } },
      upstream: { ca: ["ca.pem"] },
    };
    writeFiles(home, { [`${config}/rules.yaml`]: stringify({ ...common, ...more }) });
  };
  setRules(rules);
  const at = (path) => join(home, path);
  const places = { HOME: home, POSTERN_RULES: at(`${config}/rules.yaml`), POSTERN_STATE: at(`${config}/state`) };
  const options = { cwd: at("project"), env: { ...places, ...env } };
  const words = (script, flags) => ["run", ...flags, "--", "sh", "-c", script];
  return {
    at,
    options,
    setRules,
    sh: (script, ...flags) => postern(words(script, flags), options),
    /** Of these commands, those that succeed in the sandbox. */
    async succeeding(commands, ...flags) {
      const script = commands.map((each) => `(${each}) >/dev/null 2>&1 && echo ${shellWord(each)}`).join("\n");
      const { status, stdout, stderr } = await postern(words(`${script}\nexit 0`, flags), options);
      expect(status, stderr).toBe(0);
      return stdout.split("\n").filter(Boolean);
    },
    /** Resolves once the script has printed something. */
    async start(script, ...flags) {
      const child = launch(process.execPath, [MAIN, ...words(script, flags)], options);
      const started = { child, errors: "", ended: once(child, "close") };
      child.stderr.on("data", (chunk) => (started.errors += chunk));
      await once(child.stdout, "data");
      return started;
    },
  };
}

describe("the network", () => {
  it("is the proxy and nothing else, and the log has it", async () => {
    const api = await startOrigin();
    const { sh, options } = laptop({ rules: { rules: [api.rule({ credential: "key" })] } });
    const result = await sh(
      `curl -sS ${api.url}/in; curl -sk https://127.0.0.1:${api.port}/round; echo " $?"; grep -c : /proc/net/dev`,
    );
    expect(result).toEqual({ status: 0, stdout: "ok 7\n1\n", stderr: "" });
    expect(api.requests.map(({ url, headers }) => [url, headers.authorization])).toEqual([["/in", `Bearer ${SECRET}`]]);
    expect(api.connections).toBe(1);
    expect(jsonLines((await postern(["audit", "show", "--json"], options)).stdout)).toMatchObject([{ status: 200 }]);
  });

  it("does not take the command for another agent that logs in by address", async () => {
    const api = await startOrigin();
    const agents = { coder: {}, builder: { from: ["127.0.0.1"] } };
    const { sh } = laptop({ rules: { agents, rules: [api.rule({ agents: ["builder"] })] } });
    expect((await sh(`curl -sS -x "\${HTTPS_PROXY#*@}" ${api.url}`, "--agent", "coder")).stderr).toContain("407");
    expect(api.connections).toBe(0);
  });

  it("has no Unix socket of the host's unless asked", async () => {
    const { at, succeeding } = laptop();
    let connections = 0;
    const server = createServer((socket) => socket.end(`${++connections}`)).listen(at("project/service.sock"));
    cleanUp(() => server.close());
    const connect = `node -e 'net.connect("service.sock").resume()'`;
    const pair = (type) => `python3 -c 'from socket import *; socketpair(AF_UNIX, ${type})'`;
    expect(await succeeding([connect, pair("SOCK_DGRAM"), pair("SOCK_STREAM")])).toEqual([pair("SOCK_STREAM")]);
    expect(connections).toBe(0);
    expect(await succeeding([connect], "--unix-sockets")).toEqual([connect]);
  });
});

describe("the files", () => {
  it.each(["postern", "project/deep/postern"])("of Postern's in %s are out of reach", async (config) => {
    const { at, succeeding } = laptop({ config, files: { [`${config}/vault.key`]: "key" } });
    const [folder, rules] = [at(config), readFileSync(at(`${config}/rules.yaml`), "utf8")];
    const allowed = ["cat README", "echo made > made", "touch ~/private /tmp/private", "cat $SSL_CERT_FILE"];
    const forbidden = [
      ...["key", "state/keys/ca.key", "state/keys/token.key"].map((name) => `cat ${folder}/${name}`),
      ...["rules.yaml", "ca.pem", "state/new"].map((name) => `echo >> ${folder}/${name}`),
      ...["rules.yaml", "key", "state", ""].map((name) => `mv ${folder}/${name} moved`),
      "mv deep moved",
      `ln ${folder}/rules.yaml linked`,
      `umount ${folder}/state`,
      "unshare --user true",
      "echo >> $SSL_CERT_FILE",
      "cat /etc/shadow",
    ];
    expect(await succeeding([...forbidden, ...allowed])).toEqual(allowed);
    expect(readFileSync(at(`${config}/rules.yaml`), "utf8")).toBe(rules);
    expect([existsSync(at("project/made")), existsSync(at("private"))]).toEqual([true, false]);
  });

  it("of the real home are seen only when asked for, and then still not Postern's", async () => {
    const home = laptop({ files: { ".config/gh/hosts.yml": "token", "cache/old": "", "vault.key": "key" } });
    home.options.env.POSTERN_VAULT_KEY = home.at("vault.key");
    const commands = ["cat ~/.config/gh/hosts.yml", "touch ~/cache/new", "cat ~/vault.key", "ls ~/postern/state/keys"];
    expect(await home.succeeding(commands)).toEqual([]);
    expect(await home.succeeding(commands, "--read", home.at(""), "--write", home.at("cache"))).toEqual(
      commands.slice(0, 2),
    );
  });

  it("that run outside cannot be changed, and new ones are set aside", async () => {
    const files = {
      "project/.git/config": "",
      "project/.git/hooks/sample": "",
      "project/bin/tool": "",
      "project/rc": "",
    };
    const { at, options, succeeding } = laptop({ files });
    options.env.PATH = `${at("project/bin")}:${process.env.PATH}`;
    symlinkSync(at("project/rc"), at(".bashrc"));
    const forbidden = [
      "echo >> .git/config",
      "touch .git/hooks/pre-commit",
      "mv .git old",
      "touch bin/ls",
      "echo >> rc",
    ];
    expect(await succeeding([...forbidden, "touch .git/index"])).toEqual([]);
    const allowed = ["touch .git/index", "touch .git/commondir .envrc"];
    expect(await succeeding([...forbidden, ...allowed], "--write", ".git")).toEqual(allowed);
    expect([existsSync(at("project/.envrc")), existsSync(at("project/.git/commondir"))]).toEqual([false, false]);
    expect(readdirSync(at("project")).join()).toContain(".envrc.untrusted");
  });

  it("end the command when a guarded one is replaced from outside", async () => {
    const { at, start } = laptop({ config: "project", files: { next: "rotated" } });
    const started = await start("echo ready; sleep 50");
    renameSync(at("next"), at("project/key"));
    expect(await started.ended).toEqual([137, null]);
    expect(started.errors).toContain("key was replaced");
  });

  it("end the command when git's settings, which it may not change, are replaced from outside", async () => {
    const { at, start } = laptop({ files: { "project/.git/config": "", next: "" } });
    const started = await start("echo ready; sleep 5; echo planted > .git/config", "--write", ".git");
    renameSync(at("next"), at("project/.git/config"));
    const ended = await started.ended;
    expect([readFileSync(at("project/.git/config"), "utf8"), ended]).toEqual(["", [137, null]]);
    expect(started.errors).toContain(".git/config was replaced");
  });

  it("that a reload brings within reach keep the new rules out", async () => {
    const { at, start, setRules } = laptop({ files: { "project/new-key": SECRET } });
    const started = await start("echo ready; sleep 50");
    setRules({ credentials: { key: { type: "bearer", secret: { file: at("project/new-key") } } } });
    await until(() => started.errors.includes("within the command's reach"));
  });
});

it("passes on no secret variable or other proxy, nor shows them in /proc", async () => {
  const credentials = { key: { type: "bearer", secret: { env: "API_KEY" } } };
  const env = {
    API_KEY: SECRET,
    OTHER: SECRET,
    FTP_PROXY: SECRET,
    NODE_OPTIONS: `--title=${SECRET}`,
    LANG: "C",
    MINE: "1",
  };
  const { sh } = laptop({ rules: { credentials, rules: [{ origin: "api.test", credential: "key" }] }, env });
  const { stdout } = await sh("env; cat /proc/*/environ /proc/*/cmdline", "--env", "MINE", "--env", "SET=a=b");
  expect(stdout).not.toContain(SECRET);
  expect(stdout.split("\n")).toEqual(
    expect.arrayContaining(["API_KEY=postern-placeholder", "LANG=C", "MINE=1", "SET=a=b"]),
  );
  expect((await sh("env", "--env", "API_KEY")).status).toBe(2);
});

describe("the process", () => {
  it.each([[[]], [["--no-isolate"]]])("gets signals and gives its status, with flags %j", async (flags) => {
    const { child, ended } = await laptop().start(
      "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done",
      ...flags,
    );
    child.kill("SIGTERM");
    expect(await ended).toEqual([42, null]);
  });

  it("reads its input, and says when it is not found", async () => {
    const { options } = laptop();
    expect(await postern(["run", "cat", "-u"], { ...options, input: "in" })).toMatchObject({ status: 0, stdout: "in" });
    expect((await postern(["run", "--", "no-such-program"], options)).status).toBe(127);
  });

  it("inherits no descriptor that the shell left open", async () => {
    const { at, options } = laptop();
    const script = `exec 7<"$0" 200<"$0"; "$@" run -- sh -c 'ls -l /proc/*/fd/'`;
    const { stdout } = await run("bash", ["-c", script, at("postern/key"), process.execPath, MAIN], options);
    expect(stdout).toContain("0 -> ");
    expect(stdout).not.toContain("postern/key");
  });

  it("does not outlive Postern", async () => {
    const { child, ended } = await laptop().start("echo ready; sleep 500");
    child.kill("SIGKILL");
    // The pipes close only when nothing in the sandbox holds them.
    expect(await ended).toEqual([null, "SIGKILL"]);
  });

  it("works on a terminal, gets each Ctrl-C once, and cannot type into it", async () => {
    const program = `import fcntl, os, signal, termios
signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
try: fcntl.ioctl(0, termios.TIOCSTI, b"x")
except PermissionError: print("cannot type")
print("hello", input("name? "), os.get_terminal_size().columns, open("/dev/tty").isatty())`;
    const { at, options } = laptop({ files: { "project/ask.py": program } });
    const tmux = async (...words) => (await run("tmux", ["-S", at("tmux"), ...words], options)).stdout;
    const screen = () => tmux("capture-pane", "-p");
    const shows = (text) => until(async () => (await screen()).includes(text));
    await tmux("new-session", "-d", "-x", "91", "-y", "40", "HISTFILE= bash --norc");
    cleanUp(() => tmux("kill-server"));
    await tmux("send-keys", `${process.execPath} ${MAIN} run -- python3 ask.py; echo status $?`, "Enter");
    await shows("name?");
    await tmux("send-keys", "C-c");
    await shows("interrupted");
    await tmux("send-keys", "agent", "Enter");
    await shows("status 0");
    expect((await screen()).match(/cannot type|interrupted|hello.*/g)).toEqual([
      "cannot type",
      "interrupted",
      "hello agent 91 True",
    ]);
  });
});

describe("it refuses", () => {
  const secretFrom = (secret) => ({ credentials: { key: { type: "bearer", secret } } });
  const cases = {
    "needs bwrap": ({ at, options }) => {
      // One in the working folder is not used.
      writeFiles(at("project"), { "bin/bwrap": "#!/bin/sh\n/bin/touch ran" });
      chmodSync(at("project/bin/bwrap"), 0o755);
      options.env.PATH = at("project/bin");
    },
    "did not start": ({ at, options }) => {
      mkdirSync(at("bin"));
      symlinkSync("/bin/false", at("bin/bwrap"));
      options.env.PATH = at("bin");
    },
    "may not write to all of": ({ at, options }) => Object.assign(options, { cwd: at("") }),
    "through the link": ({ at, options }) => {
      symlinkSync(at("project/rules.yaml"), at("project/link.yaml"));
      options.env.POSTERN_RULES = at("project/link.yaml");
    },
    "could create it": ({ setRules }) => setRules(secretFrom({ file: "missing" })),
    "secrets' commands run": ({ setRules }) => setRules(secretFrom({ command: ["touch", "ran"] })),
  };

  it.each(Object.entries(cases))("saying %j", async (message, arrange) => {
    const home = laptop({ config: "project" });
    arrange(home);
    expect(await home.sh(`touch ${home.at("project/ran")}`)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
    });
    expect(existsSync(home.at("project/ran"))).toBe(false);
  });
});
