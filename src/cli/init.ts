import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { loadAuthority } from "../ca/store.ts";
import { parseTarget } from "../rules/target.ts";
import { openStateFolder } from "../state/folder.ts";
import { loadAuditKey, loadFingerprintKey, loadTokenKey } from "../state/keys.ts";
import { UsageError } from "./errors.ts";
import { withPresets } from "./init-presets.ts";
import { type LocationOptions, rulesFile, stateFolder } from "./locations.ts";

const SHIPPED = new URL("../../rules/", import.meta.url);

/** Writes the starter rules unless there is a file already, and creates the CA and the keys. Safe to run again. */
export async function init(options: LocationOptions & { readonly preset?: readonly string[] }): Promise<number> {
  const { path } = rulesFile(options);
  const plain = readFileSync(new URL("starter.yaml", SHIPPED), "utf8");
  const starter = options.preset ? withPresets(plain, options.preset) : plain;
  const folder = openStateFolder(stateFolder(options).path);
  for (const load of [loadAuthority, loadTokenKey, loadAuditKey, loadFingerprintKey]) load(folder);
  const text = starter.replace("./schema.json", () => new URL("schema.json", SHIPPED).href) + proxyOffer();
  const kept = `Kept ${path}, which already exists${options.preset ? ': add "- preset: NAME" to its rules' : ""}`;
  console.log(writeNew(path, text) ? `Wrote ${path}` : kept);
  console.log(`The CA certificate is ${join(folder.certs, "ca.pem")}`);
  console.log('Next: edit the rules, then run "postern check" and "postern serve".');
  return 0;
}

function writeNew(path: string, text: string): boolean {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { flag: "wx" });
    return true;
  } catch (error) {
    const { code, syscall, message } = error as NodeJS.ErrnoException;
    if (code === "EEXIST" && syscall === "open") return false;
    throw new UsageError(`cannot write the rules file (${message}); choose another with --rules`);
  }
}

function proxyOffer(): string {
  const setting = process.env.HTTPS_PROXY || process.env.https_proxy || "";
  // Up to the last @, since people leave passwords unescaped.
  const [, scheme = "http://", rest = ""] = /^(\w+:\/\/)?(?:.*@)?(.*)$/s.exec(setting) ?? [];
  const url = parseTarget(scheme + rest)?.origin.text;
  if (!url) return "";
  return `
# HTTPS_PROXY named this proxy. Postern uses it only if you uncomment these lines.
# If it needs a login, define a basic credential and name it under "credential".
# upstream:
#   proxy: { url: "${url}" }
`;
}
