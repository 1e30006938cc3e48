import type { AskPassphrase } from "../../state/vault.ts";
import { UsageError } from "../errors.ts";

export async function askHidden(message: string): Promise<string> {
  const { default: password } = await import("@inquirer/password");
  return password({ message }, { output: process.stderr }).catch(() => Promise.reject(new UsageError("cancelled")));
}

/** Asks for the vault's passphrase if there is a terminal. A new key gets one only if that was `wanted`. */
export function passphraseFromTerminal(wanted = false): AskPassphrase {
  return async (creating) => {
    if (!creating) return process.stdin.isTTY ? askHidden("Vault passphrase:") : undefined;
    if (!wanted) return undefined;
    if (!process.stdin.isTTY)
      throw new UsageError("--passphrase needs a terminal. Set POSTERN_VAULT_PASSPHRASE instead");
    const passphrase = await askHidden("New vault passphrase:");
    if (passphrase && passphrase === (await askHidden("The same again:"))) return passphrase;
    throw new UsageError("the passphrases are empty or differ, so nothing was stored");
  };
}
