import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { readToken } from "../../src/agents/token.ts";
import { readTokenKey } from "../../src/state/keys.ts";
import { postern, run, tempFolder } from "../support/scratch.ts";

const RULES = `version: 1
listen: 0.0.0.0:9000
agents: { coder: {}, ci: {} }
credentials:
  github: { type: bearer, secret: { env: GITHUB_TOKEN } }
  llm: { type: bearer, secret: { env: LLM_SECRET }, placeholders: [OPENAI_API_KEY] }
rules:
  - { origin: https://api.github.com, agents: [coder], credential: github }
  - { origin: https://api.openai.com, agents: [ci], credential: llm }
`;

function installation(stateName = "state", inherited = {}) {
  const folder = tempFolder({ "rules.yaml": RULES });
  const state = join(folder, stateName);
  const env = { POSTERN_RULES: join(folder, "rules.yaml"), POSTERN_STATE: state, GITHUB_TOKEN: "real", ...inherited };
  const print = (...args) => postern(["env", "--agent", "coder", ...args], { env });
  const keyFile = join(state, "keys/token.key");
  return {
    state,
    keyFile,
    env,
    print,
    variables: async (...args) => JSON.parse((await print("--format", "json", ...args)).stdout),
    claimsOf: (variables) => readToken(readTokenKey(keyFile), new URL(variables.HTTPS_PROXY).password),
  };
}

it("mints a token for the agent, session and lifetime that were asked for", async () => {
  const { variables, claimsOf } = installation();
  const given = await variables("--session", "job 7", "--ttl", "90m");
  const { agent, session, issued, expires } = claimsOf(given);
  expect([agent, session, expires - issued]).toEqual(["coder", "job 7", 90 * 60_000]);
  expect(given.HTTPS_PROXY).toMatch(/^http:\/\/coder:pst1\.[\w.-]+@127\.0\.0\.1:9000$/);
  expect(given).toMatchObject({ NO_PROXY: "", no_proxy: "" });
  expect(given.JAVA_TOOL_OPTIONS).not.toContain("pst1");
});

it("gives an agent placeholders for its own credentials only", async () => {
  const { variables } = installation();
  const placeholders = (given) => Object.keys(given).filter((name) => given[name] === "postern-placeholder");
  expect(placeholders(await variables())).toEqual(["GITHUB_TOKEN"]);
  expect(placeholders(await variables("--agent", "ci"))).toEqual(["OPENAI_API_KEY"]);
});

it("settles on one CA and one key when commands race on first use", async () => {
  const { state, variables, claimsOf } = installation();
  const all = await Promise.all(Array.from({ length: 6 }, () => variables()));
  expect(new Set(all.map((given) => claimsOf(given).session)).size).toBe(6);
  const ca = readFileSync(join(state, "certs/ca.pem"), "utf8");
  expect(readFileSync(join(state, "keys/ca.key"), "utf8")).toContain(ca);
  expect(readFileSync(join(state, "certs/bundle.pem"), "utf8")).toContain(ca);
  expect(readdirSync(state, { recursive: true }).filter((name) => name.endsWith(".tmp"))).toEqual([]);
});

it("says the same in each format, whatever the path holds", async () => {
  const { print, variables } = installation(`it's "$(exit 9)" \`a\` \\ #b`);
  const steady = (given) => JSON.parse(JSON.stringify(given).replace(/pst1\.[\w.-]+/g, "TOKEN"));
  const expected = steady(await variables());

  const lines = (await print("--format", "dotenv")).stdout.trimEnd().split("\n");
  expect(steady(Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2))))).toEqual(expected);

  // Node starts only if NODE_OPTIONS names its preload rightly.
  const script = `${(await print()).stdout}"$0" -p 'JSON.stringify(process.env)'`;
  const { stdout } = await run("sh", ["-c", script, process.execPath]);
  expect(steady(JSON.parse(stdout))).toMatchObject(expected);
});

it("keeps a shell's own Node options, and gives a container none of them", async () => {
  const { print } = installation("state", { NODE_OPTIONS: "--max-old-space-size=900" });
  expect((await print()).stdout).toContain("NODE_OPTIONS='--max-old-space-size=900 --require=");
  expect((await print("--certs-at", "/certs")).stdout).toContain("NODE_OPTIONS=--require=/certs/node-fetch.cjs\n");
});

it("needs nothing but the token key to serve a container, and then creates nothing", async () => {
  const home = installation();
  await home.print();
  const launcher = installation();
  const given = await launcher.variables(
    "--token-key",
    home.keyFile,
    "--proxy",
    "[fd00::2]:80",
    "--certs-at",
    "/certs/",
  );
  expect(home.claimsOf(given).agent).toBe("coder");
  expect(given.https_proxy).toMatch(/@\[fd00::2\]:80$/);
  expect(given.SSL_CERT_FILE).toBe("/certs/bundle.pem");
  expect(JSON.stringify(given)).not.toContain(launcher.state);
  expect(existsSync(launcher.state)).toBe(false);
});

it("asks which agent when there are several", async () => {
  const { status, stderr } = await postern(["env"], { env: installation().env });
  expect(status).toBe(2);
  expect(stderr).toMatch(/--agent.*coder, ci/);
});

it.each([
  ["--agent", "nobody", /nobody/],
  ["--ttl", "soon", /--ttl/],
  ["--ttl", "0s", /--ttl/],
  ["--session", "a\nb", /--session/],
  ["--proxy", "postern", /--proxy/],
  ["--proxy", "a -Db=c:80", /--proxy/],
  ["--certs-at", "certs", /absolute/],
  ["--certs-at", "/a\nPATH=/b", /control character/],
  ["--token-key", "absent.key", /absent\.key/],
])("refuses %s %j, and prints no variable", async (flag, value, reason) => {
  const { print, state } = installation();
  expect(await print(flag, value)).toEqual({ status: 2, stdout: "", stderr: expect.stringMatching(reason) });
  expect(existsSync(state)).toBe(false);
});
