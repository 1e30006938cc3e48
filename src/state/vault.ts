import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Secret } from "../secrets/secret.ts";
import { orStateError, StateError } from "./errors.ts";
import { createOnce, replacePrivate } from "./files.ts";

const FORMAT_VERSION = 1;
const ENTRY_NAME = /^[A-Za-z0-9][\w.-]{0,99}$/;
const SUFFIX = ".age";
const ARMOURED = "-----BEGIN AGE ENCRYPTED FILE-----";

/** Secrets encrypted with age, one file each, so that two writers never lose each other's entry. */
export interface Vault {
  names(): string[];
  /** Where an entry is or would be. */
  pathOf(name: string): string;
  /** An error reads on from the entry's name. */
  get(name: string): Promise<Secret>;
  set(name: string, secret: Secret): Promise<void>;
  /** Whether there was such an entry. */
  remove(name: string): boolean;
}

/** Asks a person. `creating` is true when there is no key yet; no answer then makes one without a passphrase. */
export type AskPassphrase = (creating: boolean) => Promise<string | undefined>;

/** Where the vault's key is: by default beside the vault, where it guards only against a stray copy of the entries. */
export function vaultKeyPath(stateFolder: string): string {
  return resolve(process.env.POSTERN_VAULT_KEY || join(stateFolder, "keys", "vault.key"));
}

/** Touches nothing until it is used, and unlocks once. */
export function openVault(stateFolder: string, ask?: AskPassphrase): Vault {
  const folder = join(stateFolder, "keys", "vault");
  let unlocking: Promise<string> | undefined;
  const identity = (): Promise<string> => {
    unlocking ??= unlock(vaultKeyPath(stateFolder), vault.names().length === 0, ask).catch((error: unknown) => {
      unlocking = undefined;
      throw error;
    });
    return unlocking;
  };

  const vault: Vault = {
    names(): string[] {
      const files = existsSync(folder) ? orStateError(`cannot read ${folder}`, () => readdirSync(folder)) : [];
      return files.flatMap((file) => (file.endsWith(SUFFIX) ? file.slice(0, -SUFFIX.length) : [])).sort();
    },
    pathOf(name): string {
      if (ENTRY_NAME.test(name)) return join(folder, name + SUFFIX);
      throw new StateError("a vault entry's name takes up to 100 letters, digits, dots, hyphens and underscores");
    },
    async get(name): Promise<Secret> {
      if (!existsSync(vault.pathOf(name))) throw new StateError("does not exist");
      const key = await identity().catch((error: Error) =>
        Promise.reject(new StateError(`is locked: ${error.message}`)),
      );
      const decrypter = new (await import("age-encryption")).Decrypter();
      decrypter.addIdentity(key);
      const entry = await decrypter
        .decrypt(readFileSync(vault.pathOf(name)), "text")
        .then(JSON.parse)
        .catch(() => Promise.reject(new StateError("is damaged, or was encrypted for another key")));
      if (entry.version !== FORMAT_VERSION) throw new StateError("was written by a newer version of Postern");
      // A file that was renamed would send its secret to another record's origin.
      if (entry.name !== name) throw new StateError("was stored under another name");
      return new Secret(entry.value);
    },
    async set(name, secret): Promise<void> {
      const path = vault.pathOf(name);
      const age = await import("age-encryption");
      const encrypter = new age.Encrypter();
      encrypter.addRecipient(await age.identityToRecipient(await identity()));
      // With a wrong key, the vault would be left with entries that no one key opens.
      const other = vault.names().find((existing) => existing !== name);
      if (other)
        await vault
          .get(other)
          .catch((error) => Promise.reject(new StateError(`the vault's entry ${other} ${error.message}`)));
      const bytes = await encrypter.encrypt(JSON.stringify({ version: FORMAT_VERSION, name, value: secret.reveal() }));
      orStateError(`cannot create ${folder}`, () => mkdirSync(folder, { recursive: true, mode: 0o700 }));
      replacePrivate(path, Buffer.from(bytes));
    },
    remove(name): boolean {
      const path = vault.pathOf(name);
      const existed = existsSync(path);
      orStateError(`cannot remove ${path}`, () => rmSync(path, { force: true }));
      return existed;
    },
  };
  return vault;
}

/** The key is an age identity file, plain or encrypted with a passphrase, so the `age` command opens the vault too. */
async function unlock(path: string, mayCreate: boolean, ask: AskPassphrase | undefined): Promise<string> {
  const age = await import("age-encryption");
  let passphrase = process.env.POSTERN_VAULT_PASSPHRASE || undefined;
  if (!existsSync(path)) {
    if (!mayCreate)
      throw new StateError(`the vault's key ${path} is missing; restore it, or set POSTERN_VAULT_KEY to where it is`);
    passphrase ??= await ask?.(true);
    const plain = `${await age.generateX25519Identity()}\n`;
    const encrypter = new age.Encrypter();
    if (passphrase) encrypter.setPassphrase(passphrase);
    const content = passphrase ? age.armor.encode(await encrypter.encrypt(plain)) : plain;
    orStateError(`cannot create ${path}`, () => mkdirSync(dirname(path), { recursive: true, mode: 0o700 }));
    if (createOnce(path, () => content) === content) return plain.trim();
  }
  let text = orStateError(`cannot read ${path}`, () => readFileSync(path, "utf8")).trim();
  if (text.startsWith(ARMOURED)) {
    passphrase ??= await ask?.(false);
    if (!passphrase) throw new StateError("the vault needs its passphrase; set POSTERN_VAULT_PASSPHRASE");
    const decrypter = new age.Decrypter();
    decrypter.addPassphrase(passphrase);
    const sealed = orStateError(`${path} is damaged`, () => age.armor.decode(text));
    text = await decrypter
      .decrypt(sealed, "text")
      .catch(() => Promise.reject(new StateError("the vault's passphrase is wrong")));
  }
  const key = /^AGE-SECRET-KEY-[\w-]+/m.exec(text)?.[0];
  if (!key) throw new StateError(`${path} is not an age identity, plain or encrypted with "age -a -p"`);
  return key;
}
