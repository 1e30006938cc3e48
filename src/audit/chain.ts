import { createPublicKey, type KeyObject } from "node:crypto";
import { closeSync, fdatasync, fstatSync, fsyncSync, mkdirSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Snapshot } from "../rules/types.ts";
import { fileName, newChainName } from "./folder.ts";
import {
  CHAIN_START,
  type Checkpoint,
  encodeKey,
  FORMAT_VERSION,
  follow,
  type Header,
  isSigned,
  link,
  MAX_UNSIGNED_RECORDS,
  signedBody,
} from "./format.ts";
import { surveyFolder } from "./survey.ts";

const DAY = 86_400_000;
const LOOK_EVERY_MS = 500;
const NOTHING = Buffer.alloc(0);

export interface AuditSettings {
  /** In bytes. A file ends with the write that takes it past this. */
  readonly maxFileSize: number;
  /** In milliseconds. Without it no file is ever removed. */
  readonly retention: number | undefined;
}

export interface ChainOptions {
  readonly folder: string;
  /** Ed25519, private. */
  readonly signingKey: KeyObject;
  settings(): AuditSettings;
  onError(error: Error): void;
}

export interface Entry {
  /** A JSON object without its closing brace. */
  readonly body: string;
  readonly snapshot: Pick<Snapshot, "hash" | "recorded"> | undefined;
}

/** A write failed. The first `kept` entries are in the chain all the same. */
export class WriteFailure extends Error {
  readonly kept: number;

  constructor(cause: unknown, kept: number) {
    super(`cannot write the audit log: ${(cause as Error).message}`, { cause });
    this.kept = kept;
  }
}

/** This process's chain of files. */
export interface Chain {
  /** Hands the entries to the kernel in one write, or throws a `WriteFailure`. */
  append(entries: readonly Entry[]): void;
  /** Signs what is new, if anything is, or throws a `WriteFailure`. */
  sign(final?: true): Checkpoint | undefined;
  sync(): Promise<void>;
  close(): void;
}

export function openChain({ folder, signingKey, settings, onError }: ChainOptions): Chain {
  const chain = newChainName();
  const key = createPublicKey(signingKey);
  const snapshots = new Map<string, number>();
  let snapshotCount = 0;
  let position = { ...CHAIN_START };
  let unsigned = 0;
  let announced = 0;
  let file = { fd: -1, number: 0, size: 0, started: 0 };
  let lastWrite = 0;
  let lastLookedAt = 0;
  let syncing: Promise<unknown> = Promise.resolve();
  // The rest of a line that a full disk cut short. Bytes are never taken back: a reader may have seen them.
  let owed = NOTHING;

  /** Gives the error that stopped it, with the rest in `owed`. */
  function payOwed(): unknown {
    try {
      while (owed.length > 0) {
        const written = writeSync(file.fd, owed);
        file.size += written;
        owed = written === owed.length ? NOTHING : owed.subarray(written);
      }
      return undefined;
    } catch (error) {
      return error;
    }
  }

  function commit(body: string): void {
    owed = Buffer.from(`${link(position, body)}\n`);
    unsigned = 0;
    const error = payOwed();
    if (error) throw error;
  }

  function checkpoint(time: number, final?: true): Checkpoint {
    return { chain, ...position, time, final };
  }

  function startFile(now: number): void {
    if (unsigned > 0) commit(signedBody("checkpoint", checkpoint(lastWrite), signingKey));
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    // Else a power cut could keep the new file and lose the end of the old one.
    if (file.number > 0) fsyncSync(file.fd);
    const own = { chain, time: lastWrite };
    const survey = surveyFolder({ folder, key, own, retention: settings().retention, onError });
    const previous = file;
    const number = previous.number + 1;
    file = { fd: openSync(join(folder, fileName(chain, number)), "ax", 0o600), number, size: 0, started: now };
    if (previous.number > 0) syncing = syncing.then(() => closeSync(previous.fd)).catch(onError);
    snapshots.clear();
    const header: Header = {
      version: FORMAT_VERSION,
      ...checkpoint(now),
      file: number,
      key: encodeKey(key),
      previousTime: lastWrite || undefined,
      found: survey.found,
      retiredThrough: survey.retiredThrough,
    };
    lastWrite = now;
    commit(signedBody("header", header, signingKey));
    fsyncSync(file.fd);
    syncFolder(folder);
    survey.retire();
  }

  function needsNewFile(now: number, growing: boolean): boolean {
    const { maxFileSize, retention } = settings();
    if (file.number === 0 || (growing && file.size >= maxFileSize)) return true;
    if (Math.abs(now - lastLookedAt) < LOOK_EVERY_MS) return false;
    // Records written to a file that was deleted or gzipped would be lost without a word.
    if (fstatSync(file.fd).nlink === 0) return true;
    lastLookedAt = now;
    return retention !== undefined && now - file.started > Math.min(retention, DAY);
  }

  function beforeWriting(work: () => void): void {
    try {
      const error = payOwed();
      if (error) throw error;
      work();
    } catch (error) {
      throw new WriteFailure(error, 0);
    }
  }

  function lineOf(body: string, now: number): string {
    let text = "";
    if (unsigned >= MAX_UNSIGNED_RECORDS) {
      text = `${link(position, signedBody("checkpoint", checkpoint(now), signingKey))}\n`;
      unsigned = 0;
    }
    unsigned++;
    return `${text}${link(position, body)}\n`;
  }

  function append(entries: readonly Entry[]): void {
    const now = Date.now();
    beforeWriting(() => needsNewFile(now, entries.length > 0) && startFile(now));
    if (entries.length === 0) return;
    const start = { ...position };
    let text = "";
    for (const { body, snapshot } of entries) {
      let index = snapshot && snapshots.get(snapshot.hash);
      if (snapshot && index === undefined) {
        index = snapshotCount++;
        snapshots.set(snapshot.hash, index);
        text += lineOf(
          `{"snapshot":${JSON.stringify({ index, hash: snapshot.hash, recorded: snapshot.recorded })}`,
          now,
        );
      }
      text += lineOf(snapshot ? `${body},"rules":${index}` : body, now);
    }
    lastWrite = now;
    const bytes = Buffer.from(text);
    owed = bytes;
    const error = payOwed();
    if (!error) return;

    // Keep the lines that were begun, and take the chain back to the end of the last of them.
    const written = bytes.length - owed.length;
    const end = written === 0 ? 0 : bytes.indexOf("\n", written - 1) + 1;
    const lines = bytes.toString("utf8", 0, end).split("\n").slice(0, -1);
    owed = bytes.subarray(written, end);
    position = start;
    for (const line of lines) follow(position, line);
    snapshots.clear();
    unsigned = MAX_UNSIGNED_RECORDS;
    throw new WriteFailure(error, lines.filter((line) => !isSigned(line) && !line.startsWith('{"snapshot":')).length);
  }

  function sign(final?: true): Checkpoint | undefined {
    if (position.records === announced && !final) return undefined;
    const signed = checkpoint(Date.now(), final);
    beforeWriting(() => {
      lastWrite = signed.time;
      commit(signedBody("checkpoint", signed, signingKey));
    });
    announced = position.records;
    return signed;
  }

  function sync(): Promise<void> {
    const { fd } = file;
    const synced = syncing.then(() => promisify(fdatasync)(fd));
    syncing = synced.catch(() => undefined);
    return synced;
  }

  return { append, sign, sync, close: () => void (file.number > 0 && closeSync(file.fd)) };
}

function syncFolder(folder: string): void {
  const fd = openSync(folder, "r");
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}
