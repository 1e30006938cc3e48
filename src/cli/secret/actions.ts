import { existsSync } from "node:fs";
import type { Secret } from "../../secrets/secret.ts";
import { secretOf } from "../../secrets/sources.ts";
import { openStateFolder } from "../../state/folder.ts";
import { openVault, vaultKeyPath } from "../../state/vault.ts";
import { UsageError } from "../errors.ts";
import { type LocationOptions, stateFolder } from "../locations.ts";
import { askHidden, passphraseFromTerminal } from "./prompt.ts";

const MOST_INPUT = 128 * 1024;

export async function set(
  name: string,
  options: LocationOptions & { passphrase?: boolean },
  valueGiven: boolean,
): Promise<number> {
  if (valueGiven) {
    throw new UsageError(
      "a secret is never an argument, which shell history and ps would show. Type it at the prompt, or pipe it in",
    );
  }
  const { path } = openStateFolder(stateFolder(options).path);
  const vault = openVault(path, passphraseFromTerminal(options.passphrase));
  vault.pathOf(name);
  if (options.passphrase && existsSync(vaultKeyPath(path))) {
    throw new UsageError(
      `--passphrase applies only when the key is made, and ${vaultKeyPath(path)} exists. Lock it with "age -a -p"`,
    );
  }
  const bytes = process.stdin.isTTY ? Buffer.from(await askHidden(`Value of ${name}:`)) : await readStdin();
  await vault.set(name, typed(bytes));
  console.log(`Stored. In the rules, write: secret: { vault: ${name} }`);
  return 0;
}

export function list(options: LocationOptions): number {
  for (const name of openVault(stateFolder(options).path).names()) console.log(name);
  return 0;
}

export function remove(name: string, options: LocationOptions): number {
  if (openVault(stateFolder(options).path).remove(name)) return 0;
  console.error(`The vault has no entry ${name}. "postern secret list" names those that it has.`);
  return 1;
}

function typed(bytes: Buffer): Secret {
  try {
    return secretOf(bytes);
  } catch (error) {
    throw new UsageError(`the secret ${(error as Error).message}, so nothing was stored`);
  }
}

async function readStdin(): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of process.stdin) {
    pieces.push(piece);
    size += piece.length;
    if (size > MOST_INPUT) break;
  }
  return Buffer.concat(pieces);
}
