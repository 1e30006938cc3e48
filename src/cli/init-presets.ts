import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { homedir } from "node:os";
import { PRESET_NAMES, readPreset } from "../rules/preset-files.ts";
import { parseTarget, type Target, urlOf } from "../rules/target.ts";
import { UsageError } from "./errors.ts";

const MIRRORS: Record<string, () => string[]> = {
  npm: () =>
    ask("npm", "config", "list")
      .flatMap(scopedRegistry)
      .concat(ask("npm", "config", "get", "registry")),
  apt: () => ask("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").flatMap(listedMirrors),
};

/** The starter file with these presets, and their records, in the place of its example rule. */
export function withPresets(starter: string, written: readonly string[]): string {
  const names = [...new Set(written.flatMap((list) => list.toLowerCase().split(",")).map((name) => name.trim()))];
  if (!names.every((name) => PRESET_NAMES.includes(name))) {
    throw new UsageError(`give --preset one of: ${PRESET_NAMES.join(", ")}`);
  }
  const records = names.flatMap((name) => {
    const record = readPreset(name).starter?.credential;
    return record ? `  ${name}: ${record}\n` : [];
  });
  return starter
    .replace(/^credentials:\n/m, (line) => line + records.join(""))
    .replace("  - https://example.com\n", () => names.map(entryOf).join(""));
}

function entryOf(name: string): string {
  const { credential, keys = [] } = readPreset(name).starter ?? {};
  const lines = [`preset: ${name}`, ...(credential ? [`credential: ${name}`] : []), ...keys];
  const mirrors = MIRRORS[name]?.().flatMap((url) => parseTarget(url.replace(/\/\/.*@/, "//")) ?? []);
  if (mirrors?.length === 0) {
    console.error(`warning: your ${name} settings name no mirror, so that preset is commented out. Give it an origin.`);
    return `  # - { preset: ${name}, origin: https://mirror.example.com }\n`;
  }
  if (mirrors) lines.push(`origin: ${JSON.stringify([...new Set(mirrors.map(urlOf))])}`, addressesOf(mirrors));
  return `  - ${lines.join("\n    ")}\n`;
}

function addressesOf(mirrors: readonly Target[]): string {
  const hosts = mirrors.flatMap(({ origin: { host } }) => (host === "localhost" ? ["127.0.0.1", "::1"] : host));
  const addresses = [...new Set(hosts.filter((host) => isIP(host)))];
  if (addresses.length > 0) return `addresses: ${JSON.stringify(addresses)}`;
  return "# addresses: [10.0.0.0/8] # if the mirror is on a private network";
}

/** Asked from the home folder: the working one may be a repository with settings that an agent wrote. */
function ask(program: string, ...args: string[]): string[] {
  try {
    return execFileSync(program, args, { cwd: homedir(), encoding: "utf8", stdio: "pipe", timeout: 20_000 }).split(
      "\n",
    );
  } catch {
    return [];
  }
}

function scopedRegistry(line: string): string[] {
  return /^@\S+:registry = "(.+)"/.exec(line)?.slice(1) ?? [];
}

/** A source may be a file that lists mirrors, one a line. */
function listedMirrors(uri: string): string[] {
  const path = /^mirror\+file:\/*(\/.*?)\/?$/.exec(uri)?.[1];
  return path ? (readFileSync(path, "utf8").match(/^https?:\S+/gm) ?? []) : [uri];
}
