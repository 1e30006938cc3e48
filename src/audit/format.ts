import { createPublicKey, hash, type KeyObject, sign, verify } from "node:crypto";
import type { RefusalCode } from "../rules/refusal.ts";
import type { Capture } from "./capture.ts";
import type { HopIntent, Intent, Outcome } from "./entries.ts";

// A line is BODY followed by `,"h":"TAG"}`. The chain's hash after it is SHA-256(hash before + BODY), in hex.
// TAG is only the start of that hash: it locates damage, while signatures cover the whole hash.

export const FORMAT_VERSION = 1;
/** The writer signs at least this often, so a longer unsigned run was not left by a crash. */
export const MAX_UNSIGNED_RECORDS = 10_000;
const TAG_LENGTH = 8;
const SUFFIX_LENGTH = ',"h":""}'.length + TAG_LENGTH;
const SIGNATURE_KEY = ',"signature":"';

/** A point in a chain: how many records lead to it, and their hash. */
export interface Position {
  records: number;
  hash: string;
}

export const CHAIN_START: Readonly<Position> = { records: 0, hash: "0".repeat(64) };

/** Vouches for all that comes before it in its chain. */
export interface Checkpoint extends Readonly<Position> {
  readonly chain: string;
  readonly time: number;
  /** The process stopped in good order, and nothing may follow. */
  readonly final?: true | undefined;
}

/** How far another chain had come when a file was started. */
export interface FoundChain extends Readonly<Position> {
  readonly chain: string;
  /** The number of its newest file, and that file's size in bytes. */
  readonly file: number;
  readonly size: number;
  /** When it last signed. */
  readonly time: number;
}

/** The first record of each file. */
export interface Header extends Checkpoint {
  readonly version: number;
  readonly file: number;
  /** Ed25519, as SPKI in base64. */
  readonly key: string;
  /** When the chain's previous file was last written. */
  readonly previousTime?: number | undefined;
  /** Leaves out a chain that some header in the folder already names at its present size. */
  readonly found: readonly FoundChain[];
  /** Retention has removed the files that were last written at or before this time. */
  readonly retiredThrough?: number | undefined;
}

/** Refusals that were not logged one by one. */
export interface RefusalCount {
  readonly time: number;
  readonly until: number;
  readonly agent?: string | undefined;
  readonly client?: string | undefined;
  readonly code?: RefusalCode | undefined;
  readonly count: number;
}

/** A line's first key is its kind. Kinds that a reader does not know are chained like any other, and skipped. */
export interface LogRecord {
  readonly header?: Header;
  readonly checkpoint?: Checkpoint;
  readonly snapshot?: { readonly index: number; readonly hash: string; readonly recorded: unknown };
  readonly intent?: Intent;
  readonly hop?: HopIntent;
  /** Shares its intent's line when the exchange was refused at once. */
  readonly outcome?: Outcome;
  readonly capture?: Capture;
  readonly refusals?: RefusalCount;
  /** Outcomes dropped because the log could not be written for too long. */
  readonly lost?: { readonly time: number; readonly outcomes: number };
  /** With an intent or hop: the `index` of a snapshot earlier in the same file. */
  readonly rules?: number;
}

/** Moves `position` past one record, and gives that record's line without its line break. */
export function link(position: Position, body: string): string {
  const hashed = position.hash + body;
  position.hash = hash("sha256", hashed, "hex");
  position.records++;
  // Hashing has joined the body's many parts, and a slice spares doing so again for the write.
  return `${hashed.slice(-body.length)},"h":"${position.hash.slice(0, TAG_LENGTH)}"}`;
}

/** Moves `position` past a line that was read, and tells whether the line belongs there. */
export function follow(position: Position, line: string): boolean {
  position.hash = hash("sha256", position.hash + line.slice(0, -SUFFIX_LENGTH), "hex");
  position.records++;
  return line.slice(-SUFFIX_LENGTH) === `,"h":"${position.hash.slice(0, TAG_LENGTH)}"}`;
}

export function signedBody(kind: "header" | "checkpoint", content: Checkpoint, key: KeyObject): string {
  const text = `{"${kind}":${JSON.stringify(content)}`;
  return `${text}${SIGNATURE_KEY}${sign(null, Buffer.from(text), key).toString("base64")}"`;
}

export function isSigned(line: string): boolean {
  return line.startsWith('{"checkpoint":') || line.startsWith('{"header":');
}

/** What a header or checkpoint says, if `key` signed it. Only the signed bytes are parsed. */
export function readSigned(line: string, key: KeyObject): Checkpoint | undefined {
  const at = line.lastIndexOf(SIGNATURE_KEY);
  const text = line.slice(0, at);
  const written = line.slice(at + SIGNATURE_KEY.length, -SUFFIX_LENGTH);
  const signature = Buffer.from(written, "base64");
  // Base64 decoding skips foreign characters, which would leave room for unsigned fields.
  if (written !== `${signature.toString("base64")}"` || !verify(null, Buffer.from(text), key, signature)) {
    return undefined;
  }
  const record = parseRecord(`${text}}`);
  return record?.header ?? record?.checkpoint;
}

export function parseRecord(line: string): LogRecord | undefined {
  try {
    return JSON.parse(line) ?? undefined;
  } catch {
    return undefined;
  }
}

export function encodeKey(key: KeyObject): string {
  return key.export({ type: "spki", format: "der" }).toString("base64");
}

export function decodeKey(text: string): KeyObject | undefined {
  try {
    const key = createPublicKey({ key: Buffer.from(text, "base64"), type: "spki", format: "der" });
    return key.asymmetricKeyType === "ed25519" ? key : undefined;
  } catch {
    return undefined;
  }
}
