// Postern as shipped: the built command, with nothing turned off.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { HOST, trusting } from "../lab.js";
import { announcedPort, launch, runToEnd } from "../processes.js";

export const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
export const BEARER = { type: "bearer", secret: { env: "BENCH_SECRET" } };
export const usualRule = ({ port }) => ({
  origin: `https://${HOST}:${port}`,
  addresses: ["127.0.0.1"],
  credential: "api",
});

/** Writes the rules, and gives the environment that points every command at them. */
export function configure(lab, origin, workload) {
  const rules = {
    version: 1,
    credentials: { api: BEARER },
    rules: [usualRule(origin)],
    upstream: { ca: ["origin-ca.pem"] },
    dns: { hosts: { [HOST]: "127.0.0.1" } },
    ...workload.rules?.(origin, lab),
  };
  const folder = lab.folder({
    "rules.yaml": stringify(rules, { aliasDuplicateObjects: false }),
    "origin-ca.pem": lab.originCa,
  });
  return { POSTERN_RULES: join(folder, "rules.yaml"), POSTERN_STATE: join(folder, "state"), BENCH_SECRET: lab.secret };
}

export async function serve(lab, env, nodeFlags = []) {
  const child = launch(lab.proxyCore, lab.node, [...nodeFlags, MAIN, "serve", "--listen", "127.0.0.1:0"], env);
  return { child, port: await announcedPort(child) };
}

export async function start(lab, origin, workload) {
  const env = configure(lab, origin, workload);
  const variables = JSON.parse(await runToEnd(lab.proxyCore, lab.node, [MAIN, "env", "--format", "json"], env));
  const { username, password } = new URL(variables.HTTPS_PROXY);
  const profile = ["--cpu-prof", `--cpu-prof-dir=${lab.profile}`, `--cpu-prof-name=${workload.name}.cpuprofile`];
  return {
    ...(await serve(lab, env, lab.profile ? profile : [])),
    trust: trusting(readFileSync(join(env.POSTERN_STATE, "certs/ca.pem"))),
    login: `Basic ${btoa(`${username}:${password}`)}`,
  };
}
