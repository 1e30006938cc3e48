import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";

const FILE_NAME = /^(.+)\.(\d{6,})\.jsonl(?:\.gz)?$/;

export interface LogFile {
  readonly path: string;
  readonly chain: string;
  /** Counts from 1 within its chain. */
  readonly number: number;
}

/** Sorts by the time at which the chain began. */
export function newChainName(): string {
  return `${new Date().toISOString().replace(/[-:.]/g, "")}-${randomBytes(4).toString("hex")}`;
}

export function fileName(chain: string, number: number): string {
  return `${chain}.${String(number).padStart(6, "0")}.jsonl`;
}

export function isGzipped(path: string): boolean {
  return path.endsWith(".gz");
}

/** Files that look like logs but are not named like one, and so are not read. */
export function listStrays(folder: string): string[] {
  return readdirSync(folder).filter((name) => name.includes(".jsonl") && !FILE_NAME.test(name));
}

/** Each chain's files in order. While gzip is at work a file is there twice, and the plain one is whole. */
export function listChains(folder: string): Map<string, LogFile[]> {
  const chains = new Map<string, LogFile[]>();
  for (const name of readdirSync(folder).sort()) {
    const [, chain, digits] = FILE_NAME.exec(name) ?? [];
    if (chain === undefined) continue;
    const files = chains.get(chain) ?? [];
    if (files.at(-1)?.number !== Number(digits))
      files.push({ path: join(folder, name), chain, number: Number(digits) });
    chains.set(chain, files);
  }
  for (const files of chains.values()) files.sort((a, b) => a.number - b.number);
  return chains;
}
