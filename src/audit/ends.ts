import { closeSync, fdatasyncSync, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { constants, gunzipSync } from "node:zlib";
import { isGzipped } from "./folder.ts";
import { isSigned } from "./format.ts";

// Reads the two ends of a log file without reading its middle.

const FIRST_READ = 4096;
const LONGEST_READ = 256 * 1024 * 1024;

/** The first line, if it is whole. */
export function firstLine(path: string): string | undefined {
  return withFile(path, (fd, size) => {
    for (let length = FIRST_READ; length <= LONGEST_READ; length *= 4) {
      const bytes = readAt(fd, 0, length);
      const plain = isGzipped(path) ? gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }) : bytes;
      const [line] = wholeLines(plain.subarray(0, plain.indexOf("\n") + 1));
      if (line !== undefined || length >= size) return line;
    }
    return undefined;
  });
}

/** The size of the text, gzipped or not. */
export function plainSize(path: string): number {
  return withFile(path, (fd, size) => (isGzipped(path) ? readAt(fd, size - 4, 4).readUInt32LE() : size));
}

/** The last signed line and the whole lines after it, within the first `size` bytes. */
export function lastLines(path: string, size: number): string[] {
  const unpacked = isGzipped(path) ? gunzipSync(readFileSync(path)) : undefined;
  return withFile(path, (fd) => {
    // The caller vouches for these lines, so a power cut must not take them away afterwards.
    fdatasyncSync(fd);
    for (let length = FIRST_READ; length <= LONGEST_READ; length *= 4) {
      const start = Math.max(0, size - length);
      const lines = wholeLines(unpacked?.subarray(start) ?? readAt(fd, start, size - start)).slice(start > 0 ? 1 : 0);
      const signed = lines.findLastIndex(isSigned);
      if (signed >= 0) return lines.slice(signed).filter(Boolean);
      if (start === 0) break;
    }
    return [];
  });
}

function wholeLines(bytes: Buffer): string[] {
  return new TextDecoder().decode(bytes).split(/\r?\n/).slice(0, -1);
}

function readAt(fd: number, start: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(fd, bytes, 0, length, start));
}

function withFile<T>(path: string, use: (fd: number, size: number) => T): T {
  const fd = openSync(path, "r");
  try {
    return use(fd, fstatSync(fd).size);
  } finally {
    closeSync(fd);
  }
}
