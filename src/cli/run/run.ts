import { randomBytes } from "node:crypto";
import type { AddressInfo } from "node:net";
import { delimiter, isAbsolute } from "node:path";
import { mintToken } from "../../agents/token.ts";
import { publishWgetrc } from "../../ca/client-files.ts";
import { placeholdersOf } from "../../rules/bindings.ts";
import type { Snapshot } from "../../rules/types.ts";
import { SandboxError } from "../../sandbox/errors.ts";
import { CERTS_INSIDE, launch } from "../../sandbox/launch.ts";
import { searchPath } from "../../sandbox/paths.ts";
import { onReplaced } from "../../sandbox/tripwire.ts";
import { planWorkspace } from "../../sandbox/workspace.ts";
import { readSecret } from "../../secrets/sources.ts";
import { createOperationalLog } from "../../server/operational-log.ts";
import { openRulesFile } from "../../server/rules-file.ts";
import { openStateFolder } from "../../state/folder.ts";
import { openVault } from "../../state/vault.ts";
import { chooseAgent } from "../choose-agent.ts";
import { type LocationOptions, rulesFile, stateFolder } from "../locations.ts";
import { passphraseFromTerminal } from "../secret/prompt.ts";
import { clientVariables } from "../variables.ts";
import { environmentOf } from "./environment.ts";
import { guardsOf } from "./guards.ts";

export interface RunOptions extends LocationOptions {
  readonly agent?: string;
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly env: readonly string[];
  readonly unixSockets?: boolean;
  readonly isolate: boolean;
}

const TOKEN_LIFETIME = 30 * 86_400_000;
/** In the sandbox these are the command's own, as for a server that it starts to test against. */
const LOOPBACK = "localhost,127.0.0.1,::1";

export async function run(command: [string, ...string[]], options: RunOptions): Promise<never> {
  // The command has the terminal, so only trouble is worth interrupting it for.
  const logger = Object.assign(createOperationalLog(), { level: "warn" });
  const folder = openStateFolder(stateFolder(options).path);
  const vault = openVault(folder.path, passphraseFromTerminal());
  const file = openRulesFile(rulesFile(options).path, vault, logger);
  const { snapshot, path } = file.first;
  const agent = chooseAgent(snapshot, options.agent);
  const environment = environmentOf(snapshot, options.env);

  const workspace = options.isolate ? planWorkspace({ ...options, program: command[0] }) : undefined;
  const view = workspace?.view;
  // Postern itself runs no program, bubblewrap or a secret's command, from where the command can write.
  process.env.PATH = searchPath()
    .filter((each) => isAbsolute(each) && !view?.canChange(each))
    .join(delimiter);
  const guard = (rules: Snapshot): string[] =>
    guardsOf(rules, path, folder.path).flatMap((each) => view?.guard(each) ?? []);
  const guarded = guard(snapshot);
  const child = launch(view && { view, certs: folder.certs, unixSockets: options.unixSockets === true });
  process.on("exit", child.kill);
  onReplaced([...guarded, ...(view?.frozen ?? [])], (replaced) => {
    child.kill();
    console.error(`error: ${replaced} was replaced, which lifts its guard, so the command was ended`);
  });

  const [server, { startProxy }] = await Promise.all([child.listener, import("../../server/proxy.ts")]);
  const proxy = { host: "127.0.0.1", port: (server.address() as AddressInfo).port };
  // With a token that an earlier run left lying about, the command could shed its session's labels.
  const tokenKey = randomBytes(32);
  const service = await startProxy({
    tokenKey,
    snapshot: onlyFor(agent, snapshot),
    stateFolder: folder.path,
    // Node's `listen` takes over the socket of a server that it is given.
    listen: Object.assign(server, proxy),
    admin: undefined,
    read: (source) => readSecret(source, vault),
    logger,
  });
  let exposed: string | undefined;
  file.follow({
    ...service,
    async apply(rules): Promise<void> {
      exposed ??= guard(rules.snapshot)[0];
      if (exposed) throw new SandboxError(`${exposed} is within the command's reach; start the command again`);
      await service.apply({ ...rules, snapshot: onlyFor(agent, rules.snapshot) });
    },
  });

  const certsAt = workspace ? CERTS_INSIDE : folder.certs;
  publishWgetrc(folder.certs, certsAt);
  const issued = Date.now();
  const session = randomBytes(8).toString("hex");
  const token = mintToken(tokenKey, { agent, session, issued, expires: issued + TOKEN_LIFETIME });
  const placeholders = placeholdersOf(snapshot, agent);
  const variables = clientVariables({ proxy, agent, token, certsAt, placeholders });
  const inside = workspace && { HOME: workspace.home, NO_PROXY: LOOPBACK, no_proxy: LOOPBACK };
  const status = await child.run(command, environment({ ...variables, ...inside }));

  for (const aside of workspace?.setAsidePlanted() ?? []) {
    console.error(`postern: the command left something that would run outside the sandbox; it is now ${aside}`);
  }
  // A token refresh that is under way must be stored, unless the user will not wait.
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => service.hurry());
  await service.stop();
  // A shell stops a loop only if the program died of the interrupt.
  if (status === 130) process.removeAllListeners("SIGINT").kill(process.pid, "SIGINT");
  return process.exit(status);
}

/** The command's connections come from 127.0.0.1, and must not pass for another agent's by that address. */
function onlyFor(agent: string, snapshot: Snapshot): Snapshot {
  return { ...snapshot, agents: new Map([...snapshot.agents].filter(([name]) => name === agent)) };
}
