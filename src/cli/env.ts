import { randomBytes } from "node:crypto";
import { isAbsolute, resolve } from "node:path";
import { mintToken } from "../agents/token.ts";
import { publishWgetrc } from "../ca/client-files.ts";
import { loadAuthority } from "../ca/store.ts";
import { placeholdersOf } from "../rules/bindings.ts";
import { parseEndpoint } from "../rules/endpoint.ts";
import { loadRules } from "../rules/load.ts";
import { parseDuration } from "../rules/quantities.ts";
import type { Endpoint, Snapshot } from "../rules/types.ts";
import { layoutOf, openStateFolder } from "../state/folder.ts";
import { loadTokenKey, readTokenKey } from "../state/keys.ts";
import { chooseAgent } from "./choose-agent.ts";
import { UsageError } from "./errors.ts";
import { type LocationOptions, rulesFile, stateFolder } from "./locations.ts";
import { clientVariables, OPTION_LISTS, shellWord, type Variables } from "./variables.ts";

export interface EnvOptions extends LocationOptions {
  readonly agent?: string;
  readonly session?: string;
  readonly ttl: string;
  readonly proxy?: string;
  readonly certsAt?: string;
  readonly tokenKey?: string;
  readonly format: keyof typeof FORMATS;
}

const FORMATS = {
  shell: (variables: Variables) => lines(variables, (name, value) => `export ${name}=${shellWord(value)}`),
  // `docker run --env-file` takes the rest of the line as it stands, quotes included.
  dotenv: (variables: Variables) => lines(variables, (name, value) => `${name}=${value}`),
  json: (variables: Variables) => JSON.stringify(variables, null, 2),
};

const SESSION = /^\P{C}{1,128}$/u;
const LOOPBACK_FOR: Record<string, string> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

export async function env(options: EnvOptions): Promise<number> {
  const snapshot = loadRules(rulesFile(options).path);
  const agent = chooseAgent(snapshot, options.agent);
  const proxy = proxyAddress(snapshot, options.proxy);
  const certsAt = certsPath(options);
  const issued = Date.now();
  const claims = { agent, session: sessionId(options.session), issued, expires: issued + lifetime(options.ttl) };
  const key = options.tokenKey === undefined ? prepareState(options, certsAt) : readTokenKey(options.tokenKey);

  const placeholders = placeholdersOf(snapshot, agent);
  const variables = clientVariables({ proxy, agent, token: mintToken(key, claims), certsAt, placeholders });
  const forThisShell = options.format === "shell" && options.certsAt === undefined;
  console.log(FORMATS[options.format](forThisShell ? withInheritedOptions(variables) : variables));
  return 0;
}

/** Makes sure of the files that the variables name, and gives the token key. */
function prepareState(options: EnvOptions, certsAt: string): Buffer {
  const folder = openStateFolder(stateFolder(options).path);
  loadAuthority(folder);
  publishWgetrc(folder.certs, certsAt);
  return loadTokenKey(folder);
}

function proxyAddress(snapshot: Snapshot, given: string | undefined): Endpoint {
  // The URL that `serve` prints is taken too.
  const endpoint = given === undefined ? snapshot.listen : parseEndpoint(given.replace(/^http:\/\/|\/$/gi, ""));
  if (!endpoint?.port) {
    throw new UsageError("--proxy must give the HOST:PORT at which the agent reaches Postern, such as 127.0.0.1:8877");
  }
  return { host: LOOPBACK_FOR[endpoint.host] ?? endpoint.host, port: endpoint.port };
}

function certsPath(options: EnvOptions): string {
  const path = options.certsAt ?? layoutOf(stateFolder(options).path).certs;
  if (!isAbsolute(path)) throw new UsageError("--certs-at must be an absolute path, as the agent will see it");
  // A line break would start another variable in a dotenv file, or another setting for wget.
  if (/\p{Cc}/u.test(path)) throw new UsageError(`the path ${JSON.stringify(path)} has a control character`);
  return resolve(path);
}

function sessionId(given: string | undefined): string {
  if (given === undefined) return randomBytes(8).toString("hex");
  if (!SESSION.test(given)) throw new UsageError("--session must be 1 to 128 printable characters");
  return given;
}

function lifetime(ttl: string): number {
  const milliseconds = parseDuration(ttl);
  if (!milliseconds) throw new UsageError(`--ttl must be a duration above zero, such as 30m, 24h or 7d, not "${ttl}"`);
  return milliseconds;
}

/** Keeps the options that the caller's shell had, such as a heap size. Ours come last, and so win. */
function withInheritedOptions(variables: Variables): Variables {
  const merged = { ...variables };
  for (const name of OPTION_LISTS) {
    const ours = variables[name] ?? "";
    merged[name] = `${process.env[name]?.replace(ours, "").trim() ?? ""} ${ours}`.trimStart();
  }
  return merged;
}

function lines(variables: Variables, line: (name: string, value: string) => string): string {
  return Object.entries(variables)
    .map(([name, value]) => line(name, value))
    .join("\n");
}
