import { clientOf, purposeOf } from "../../credentials/schemes/oauth2/client.ts";
import { findServer } from "../../credentials/schemes/oauth2/discovery.ts";
import { transportOver } from "../../credentials/schemes/oauth2/transport.ts";
import type { DefinitionOf } from "../../rules/credential-definition.ts";
import { loadRules } from "../../rules/load.ts";
import { quote, suggest } from "../../rules/problems.ts";
import type { Snapshot } from "../../rules/types.ts";
import { Secret } from "../../secrets/secret.ts";
import { readSecret } from "../../secrets/sources.ts";
import { openStateFolder } from "../../state/folder.ts";
import { openVault, type Vault } from "../../state/vault.ts";
import { UsageError } from "../errors.ts";
import { type LocationOptions, rulesFile, stateFolder } from "../locations.ts";
import { passphraseFromTerminal } from "../secret/prompt.ts";
import { plain } from "../terminal.ts";
import { browserFlow, loopbackUrl } from "./browser.ts";
import { withOwnCalls } from "./calls.ts";
import { deviceFlow } from "./device.ts";

export interface LoginOptions extends LocationOptions {
  readonly device?: boolean;
  readonly redirect: string;
  readonly param?: readonly string[];
}

const NO_REFRESH_TOKEN =
  'the provider gave no refresh token. Most want the scope "offline_access"; Google wants --param access_type=offline';

export async function login(name: string, options: LoginOptions): Promise<number> {
  const snapshot = loadRules(rulesFile(options).path);
  const { definition, entry } = recordToLogIn(snapshot, name);
  const redirect = loopbackUrl(options.redirect);
  const parameters = { ...purposeOf(definition), ...Object.fromEntries((options.param ?? []).map(parameterOf)) };
  const folder = openStateFolder(stateFolder(options).path);
  const vault = openVault(folder.path, passphraseFromTerminal());
  await checkUnlocks(vault);

  try {
    const clientSecret = definition.clientSecret && (await readSecret(definition.clientSecret, vault));
    const fields = await withOwnCalls(snapshot, folder, vault, name, async (call) => {
      const transport = transportOver(call, definition.addresses);
      const client = clientOf(definition, clientSecret, await findServer(definition, transport), transport);
      const hasIssuer = definition.issuer !== undefined || definition.tokenUrl === undefined;
      return options.device ? deviceFlow(client, parameters) : browserFlow(client, parameters, redirect, hasIssuer);
    });
    if (typeof fields.refresh_token !== "string" || !fields.refresh_token) throw new Error(NO_REFRESH_TOKEN);
    await vault.set(entry, new Secret(fields.refresh_token));
  } catch (error) {
    if (error instanceof UsageError) throw error;
    console.error(`error: not logged in: ${plain((error as Error).message)}`);
    return 1;
  }
  console.log(`Logged in. The grant is in the vault as ${entry}, where a running proxy picks it up.`);
  return 0;
}

function recordToLogIn({ credentials }: Snapshot, name: string): { definition: DefinitionOf<"oauth2">; entry: string } {
  const definition = credentials.get(name);
  if (!definition) {
    const fix = suggest(name, [...credentials.keys()], 'Add it under "credentials".');
    throw new UsageError(`the rules have no credential ${quote(name)}. ${fix}`);
  }
  if (definition.type !== "oauth2" || definition.grant !== "refresh_token" || !("vault" in definition.secret)) {
    throw new UsageError(
      `to log in, "${name}" needs type: oauth2, grant: refresh_token and secret: { vault: ${name} }`,
    );
  }
  return { definition, entry: definition.secret.vault };
}

function parameterOf(text: string): [string, string] {
  const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!name) throw new UsageError("--param takes NAME=VALUE, such as access_type=offline");
  return [name, value];
}

/** A locked vault is better found before the person has logged in than after. */
async function checkUnlocks(vault: Vault): Promise<void> {
  const [first] = vault.names();
  if (!first) return;
  await vault.get(first).catch((error: Error) => {
    throw new UsageError(`the vault's entry ${first} ${error.message}`);
  });
}
