import type { KeyObject } from "node:crypto";
import type { LogFile } from "./folder.ts";
import { CHAIN_START, follow, type Header, isSigned, MAX_UNSIGNED_RECORDS, readSigned } from "./format.ts";
import { LogError, readLines } from "./source.ts";

export interface Finding {
  readonly kind:
    | "tampered"
    | "missing"
    | "signer"
    | "unreadable"
    | "torn"
    | "unsigned"
    | "retired"
    | "partial"
    | "ignored";
  readonly message: string;
  readonly chain?: string | undefined;
  readonly file?: string | undefined;
  readonly line?: number | undefined;
}

export interface SignedFile extends LogFile {
  /** Absent when no trusted key signed the first line. */
  readonly signed: { readonly header: Header; readonly key: KeyObject } | undefined;
}

/** What another chain's header says that this one held after so many records. */
export type Claims = ReadonlyMap<number, { readonly hash: string; readonly by: string }>;

export interface ChainReport {
  readonly chain: string;
  readonly files: number;
  readonly records: number;
  readonly exchanges: number;
  /** Of the last checkpoint. */
  readonly hash: string | undefined;
  readonly signedAt: number | undefined;
  readonly closed: boolean;
  /** The first thing that is wrong. Nothing after it was checked. */
  readonly problem: Finding | undefined;
  readonly notes: readonly Finding[];
}

export interface ChainWatcher {
  onCheckpoint(hash: string): void;
  readonly onBytes: ((count: number) => void) | undefined;
}

export async function verifyChain(
  chain: string,
  files: readonly SignedFile[],
  claims: Claims,
  { onCheckpoint, onBytes }: ChainWatcher,
): Promise<ChainReport> {
  // Whether a chain may begin after its first file is for the caller to judge.
  const first = files[0]?.signed?.header;
  const start = first && first.file > 1 ? first : CHAIN_START;
  const position = { records: start.records, hash: start.hash };
  const notes: Finding[] = [];
  let file = files[0];
  let line = 0;
  let exchanges = 0;
  let signed = { records: start.records, line: 0, hash: undefined as string | undefined, time: 0, final: false };

  function finding(kind: Finding["kind"], message: string, at = line): Finding {
    return { kind, message, chain, file: file?.path, line: at || undefined };
  }

  function checkSigned(text: string, records: number, hash: string): Finding | undefined {
    const checkpoint = file?.signed && readSigned(text, file.signed.key);
    if (!checkpoint) return finding("tampered", "the signature is not valid");
    if (checkpoint.chain !== chain || checkpoint.records !== records || checkpoint.hash !== hash) {
      const message = `the records from here to line ${line} are not those that were signed`;
      return finding("tampered", line > 1 ? message : "this file does not continue the one before it", signed.line + 1);
    }
    signed = { records: position.records, line, hash, time: checkpoint.time, final: checkpoint.final === true };
    onCheckpoint(hash);
    return undefined;
  }

  function checkLine(text: string): Finding | undefined {
    const { records, hash } = position;
    if (signed.final) return finding("tampered", "this was added after the chain was closed");
    const follows = follow(position, text);
    if (line === 1 && !file?.signed) return finding("tampered", "the file does not begin with a validly signed header");
    if (line === 1 && file?.signed?.header.hash !== hash) {
      return finding("missing", "records are missing from the end of the file before this one");
    }
    if (!follows) return finding("tampered", "this record was edited, inserted or moved, or one before it was removed");
    const claim = claims.get(position.records);
    const problem = isSigned(text) ? checkSigned(text, records, hash) : undefined;
    if (problem) return problem;
    if (claim && claim.hash !== position.hash) {
      const from = Math.min(signed.line + 1, line);
      return finding("tampered", `the records from here to line ${line} are not those that ${claim.by} saw`, from);
    }
    if (position.records - signed.records > MAX_UNSIGNED_RECORDS) {
      return finding(
        "tampered",
        "checkpoints were removed: no crash leaves this many records unsigned",
        signed.line + 1,
      );
    }
    if (text.startsWith('{"intent":')) exchanges++;
    return undefined;
  }

  async function checkFile(path: string, isLast: boolean): Promise<Finding | undefined> {
    let torn: string | undefined;
    for await (const { lines, unfinished } of readLines(path, 0, onBytes)) {
      const isWhole = unfinished !== undefined && follow({ ...position }, unfinished);
      torn = isWhole ? undefined : unfinished;
      for (const text of isWhole ? [unfinished] : lines) {
        line++;
        const problem = text === "" && line > 1 ? undefined : checkLine(text);
        if (problem) return problem;
      }
    }
    if (torn === undefined && line > 0) return undefined;
    if (signed.final || !isLast)
      return finding("tampered", "the file ends in something that is not a record", line + 1);
    notes.push(finding("torn", "the last line is torn, as by a crash or a full disk", line + 1));
    return undefined;
  }

  async function checkFiles(): Promise<Finding | undefined> {
    for (const [index, next] of files.entries()) {
      const expected = index === 0 ? next.number : (file?.number ?? 0) + 1;
      file = next;
      line = 0;
      signed.line = 0;
      if (next.number !== expected) return finding("missing", `file ${expected} of this chain is missing`);
      if (next.signed && (next.signed.header.chain !== chain || next.signed.header.file !== next.number)) {
        return finding("tampered", "the file's name is not the one that it was written under", 1);
      }
      const problem = await checkFile(next.path, index === files.length - 1);
      if (problem) return problem;
    }
    return checkEnd();
  }

  function checkEnd(): Finding | undefined {
    const [seen = 0, claim] = [...claims].sort(([a], [b]) => b - a)[0] ?? [];
    if (seen > position.records) {
      return finding(
        "missing",
        `the end is cut off: ${claim?.by} saw ${seen - position.records} more records`,
        line + 1,
      );
    }
    const unsigned = position.records - signed.records;
    if (unsigned === 0) return undefined;
    const vouched = seen > signed.records ? `; ${seen - signed.records} of them are as ${claim?.by} saw them` : "";
    const message = `unsigned tail of ${unsigned} records: the process is still running, or crashed${vouched}`;
    notes.push(finding("unsigned", message, signed.line + 1));
    return undefined;
  }

  const problem = await checkFiles().catch((error) => {
    if (error instanceof LogError) return finding("unreadable", error.message, line + 1);
    throw error;
  });
  const records = position.records - start.records;
  const { hash, time, final: closed } = signed;
  return { chain, files: files.length, records, exchanges, hash, signedAt: time || undefined, closed, problem, notes };
}
