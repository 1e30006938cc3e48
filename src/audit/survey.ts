import type { KeyObject } from "node:crypto";
import { rmSync } from "node:fs";
import { firstLine, lastLines, plainSize } from "./ends.ts";
import { type LogFile, listChains } from "./folder.ts";
import { type FoundChain, follow, type Header, parseRecord, readSigned } from "./format.ts";

/** What a new file's header says of the rest of the folder. */
export interface Survey {
  readonly found: readonly FoundChain[];
  readonly retiredThrough: number | undefined;
  /** Removes the files past retention. Call it once the header that accounts for them is on disk. */
  retire(): void;
}

export interface SurveyOptions {
  readonly folder: string;
  readonly key: KeyObject;
  /** The chain that is starting a file, and when it last wrote. */
  readonly own: { readonly chain: string; readonly time: number };
  readonly retention: number | undefined;
  onError(error: Error): void;
}

interface HeadedFile extends LogFile {
  readonly line: string;
  readonly header: Header;
}

export function surveyFolder({ folder, key, own, retention, onError }: SurveyOptions): Survey {
  // One damaged old file must not stop the proxy from logging.
  function attempt<T>(file: LogFile, work: () => T): T | undefined {
    try {
      return work();
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      onError(new Error(`${file.path}: ${(cause as Error).message}`, { cause }));
      return undefined;
    }
  }

  const chains = [...listChains(folder).values()].map((files) =>
    files.flatMap((file) => attempt(file, () => withHeader(file)) ?? []),
  );
  const named = new Map(chains.flat().flatMap((file) => file.header.found.map((end) => [placeOf(end), end])));
  const cutoff = Date.now() - (retention ?? Infinity);
  const found: FoundChain[] = [];
  const expired: { file: LogFile; size: number | undefined }[] = [];
  let retiredThrough = signedHorizon(chains.flat(), key);

  function endOf(file: HeadedFile): FoundChain | undefined {
    const size = plainSize(file.path);
    const known = named.get(placeOf({ chain: file.chain, file: file.number, size }));
    const end = known ?? readEnd(file, size, key);
    if (end && !known) found.push(end);
    return end;
  }

  for (const files of chains) {
    const last = files.at(-1);
    const end = last && last.chain !== own.chain ? attempt(last, () => endOf(last)) : undefined;
    for (const [index, file] of files.entries()) {
      const time =
        file === last ? (file.chain === own.chain ? own.time : end?.time) : files[index + 1]?.header.previousTime;
      if (time === undefined || !(time < cutoff)) break;
      expired.push({ file, size: file === last ? end?.size : undefined });
      retiredThrough = Math.max(retiredThrough ?? 0, time);
    }
  }

  function retire(): void {
    for (const { file, size } of expired) {
      attempt(file, () => {
        // An idle process may have woken up and written since.
        if (size === undefined || size === plainSize(file.path)) rmSync(file.path);
      });
    }
  }

  return { found, retiredThrough, retire };
}

function withHeader(file: LogFile): HeadedFile | undefined {
  const line = firstLine(file.path) ?? "";
  const header = parseRecord(line)?.header;
  return header && Array.isArray(header.found) && header.found.every(Boolean) ? { ...file, line, header } : undefined;
}

function placeOf(end: Pick<FoundChain, "chain" | "file" | "size">): string {
  return `${end.chain} ${end.file} ${end.size}`;
}

function readEnd(file: LogFile, size: number, key: KeyObject): FoundChain | undefined {
  const lines = lastLines(file.path, size);
  const [signedLine = ""] = lines;
  const record = parseRecord(signedLine);
  const signed = record?.header ?? record?.checkpoint;
  if (!signed) return undefined;
  const position = { records: signed.records, hash: signed.hash };
  for (const line of lines) follow(position, line);
  // A backdated checkpoint would have retention remove the chain, and excuse its absence.
  const time = readSigned(signedLine, key)?.time ?? Date.now();
  return { chain: file.chain, file: file.number, size, ...position, time };
}

/** The horizon excuses missing files, so only a signed one is carried forward. */
function signedHorizon(files: readonly HeadedFile[], key: KeyObject): number | undefined {
  return files
    .filter((file) => file.header.retiredThrough !== undefined)
    .sort((a, b) => (b.header.retiredThrough ?? 0) - (a.header.retiredThrough ?? 0))
    .map((file) => file.line)
    .reduce<Header | undefined>((best, line) => best ?? (readSigned(line, key) as Header | undefined), undefined)
    ?.retiredThrough;
}
