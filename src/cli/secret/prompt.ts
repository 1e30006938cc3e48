import { setTimeout as sleep } from "node:timers/promises";
import type { AskPassphrase } from "../../state/vault.ts";
import { UsageError } from "../errors.ts";

/** The pieces of one paste come closer together than this. */
const PASTE_GAP_MS = 100;

/** Reads one line. The prompt ends at the first line break, so a pasted key would pass for its first line. */
export async function askHidden(message: string): Promise<string> {
  const { default: password } = await import("@inquirer/password");
  const { stdin, stderr } = process;
  const asking = password({ message }, { output: stderr });
  let typed = "";
  const note = (piece: Buffer): void => {
    typed += piece.toString();
  };
  stdin.on("data", note);
  const answer = await asking.catch(() => Promise.reject(new UsageError("cancelled")));

  // What is left of a paste would go to the shell, and into its history.
  stdin.setRawMode(true).resume();
  for (let known = -1; known < typed.length; await sleep(PASTE_GAP_MS)) known = typed.length;
  stdin.setRawMode(false).pause().off("data", note);
  if (!/[\r\n][ \t]*\S/.test(typed)) return answer;
  throw new UsageError(
    'the prompt takes one line, so nothing was stored. For more, use "postern secret set NAME < FILE"',
  );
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
