import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { stringify } from "yaml";
import { mintToken } from "../../src/agents/token.ts";
import { openStateFolder } from "../../src/state/folder.ts";
import { loadTokenKey } from "../../src/state/keys.ts";
import { createClient } from "./client.ts";
import { startDns } from "./dns.ts";
import { ORIGIN_CA, originHosts } from "./origin.ts";
import { jsonLines, launch, MAIN, postern, stop, tempFolder, until, writeFiles } from "./scratch.ts";

/** `rules` is the rules file as an object, or just its list of rules. `files` are written beside it; `args` go to `serve`. */
export async function startProxy({ rules = [], env = {}, files = {}, dns = undefined, args = [] } = {}) {
  const proxy = new Postern(tempFolder({ "origin-ca.pem": ORIGIN_CA, ...files }), env, dns ?? (await startDns()));
  proxy.args = args;
  proxy.writeRules(rules);
  await proxy.start();
  return proxy;
}

class Postern {
  /** The operational log, parsed; `output` is all that the process wrote, as text. */
  log = [];
  output = "";
  port = 0;

  constructor(folder, env, dns) {
    this.folder = folder;
    this.dns = dns;
    this.state = env.POSTERN_STATE ?? join(folder, "state");
    this.rulesFile = join(folder, "rules.yaml");
    this.env = { HOME: folder, POSTERN_RULES: this.rulesFile, POSTERN_STATE: this.state, ...env };
  }

  async start() {
    const args = [MAIN, "serve", "--listen", "127.0.0.1:0", ...this.args];
    this.child = launch(process.execPath, args, { env: this.env });
    createInterface(this.child.stderr).on("line", (line) => {
      this.output += `${line}\n`;
      if (line.startsWith("{")) this.log.push(JSON.parse(line));
    });
    this.url = await new Promise((resolve, reject) => {
      this.child.on("close", (status) => reject(new Error(`postern exited with ${status}:\n${this.output}`)));
      createInterface(this.child.stdout).on("line", (line) => {
        this.output += `${line}\n`;
        const ready = /^postern listening on (\S+)/.exec(line);
        if (ready) resolve(ready[1]);
      });
    });
    this.port = Number(new URL(this.url).port);
    this.ca = readFileSync(join(this.state, "certs/ca.pem"), "utf8");
    this.usualClient = this.client();
  }

  /** Signals the process, and gives its exit status once it has gone. */
  kill(signal = "SIGKILL") {
    return stop(this.child, signal);
  }

  /** On the same state folder, and a new port. */
  async restart(signal = "SIGTERM") {
    await this.kill(signal);
    await this.start();
  }

  write(files) {
    writeFiles(this.folder, files);
  }

  writeRules(rules) {
    const given = Array.isArray(rules) ? { rules } : rules;
    const dns = { servers: [this.dns.server], ...given.dns, hosts: { ...originHosts, ...given.dns?.hosts } };
    const file = { version: 1, ...given, dns, upstream: { ca: ["origin-ca.pem"], ...given.upstream } };
    this.firstAgent = Object.keys(given.agents ?? {})[0] ?? "default";
    this.write({ "rules.yaml": stringify(file, { aliasDuplicateObjects: false }) });
  }

  /** Sends SIGHUP, after writing `rules` if given. Gives whether they were taken. */
  async reload(rules = undefined) {
    const known = this.log.length;
    if (rules) this.writeRules(rules);
    this.child.kill("SIGHUP");
    const line = await until(() => this.log.slice(known).find(({ msg }) => /^rules (not )?reloaded$/.test(msg)));
    return line.msg === "rules reloaded";
  }

  token({ agent = this.firstAgent, session = "test", ttl = 3_600_000 } = {}) {
    const issued = Date.now();
    return mintToken(loadTokenKey(openStateFolder(this.state)), { agent, session, issued, expires: issued + ttl });
  }

  /** Takes `agent`, `session` and `ttl`, or a `token` of one's own (`null`: no login). */
  client({ agent = this.firstAgent, token = undefined, ...claims } = {}) {
    return createClient(this, { agent, token: token === undefined ? this.token({ agent, ...claims }) : token });
  }

  /** As the first agent, on kept connections. */
  request(url, options = {}) {
    return this.usualClient.request(url, options);
  }

  /** Runs a command on this proxy's rules and state: `{ status, stdout, stderr }`. */
  cli(...args) {
    return postern(args, { env: this.env });
  }

  /** What `postern env` gives an agent of this proxy. */
  async variables(...args) {
    return JSON.parse(await this.stdoutOf("env", "--proxy", `127.0.0.1:${this.port}`, "--format", "json", ...args));
  }

  async exchanges(...filters) {
    return jsonLines(await this.stdoutOf("audit", "show", "--json", ...filters));
  }

  async stdoutOf(...args) {
    const { status, stdout, stderr } = await this.cli(...args);
    if (status !== 0) throw new Error(`postern ${args.join(" ")} exited with ${status}:\n${stderr}`);
    return stdout;
  }
}
