import { closeSync, constants, fstatSync, openSync, readdirSync, readSync, rmSync, writeSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { StateUnavailable } from "./errors.ts";
import { createOnce } from "./files.ts";
import { ensureFolder } from "./folder.ts";
import { isWorthCompacting, type Log, type Mirror } from "./mirror.ts";

const HEADER = "postern-state-v1 ";
const SEAL = "sealed";
const FILE_NAME = /^(\d+)\.log(\..*\.tmp)?$/;
// A line that a crash or a full disk cut short lacks the full stop.
const WHOLE_LINE = /^[\w-]+\.$/;
const POLL_MS = 100;

/**
 * The log as `N.log`: a snapshot, then records in the order that the kernel gave their appends. Nothing is locked, so
 * no process can hold up another. A seal ends a file; whoever reads it makes `N+1.log`, and what came after it is void.
 */
export class FolderLog implements Log {
  readonly #folder: string;
  readonly #mirror: Mirror;
  readonly #timer: NodeJS.Timeout;
  readonly #buffer = Buffer.allocUnsafe(256 * 1024);
  #file = -1;
  #generation = 0;
  #position = 0;
  #snapshotSize = 0;
  #unfinished = "";
  #sealed = true;
  #lastWritten: string | undefined;
  #failure: StateUnavailable | undefined;

  constructor(folder: string, mirror: Mirror, onError: (error: Error) => void) {
    this.#folder = folder;
    this.#mirror = mirror;
    this.current();
    this.#timer = setInterval(() => this.#poll(onError), POLL_MS).unref();
  }

  current(): undefined {
    if (this.#failure) throw this.#failure;
    try {
      do if (this.#sealed) this.#openNewest();
      while (this.#read());
    } catch (error) {
      this.#failure = this.#unavailable(error);
      throw this.#failure;
    }
    this.#mirror.notify();
  }

  async append(record: string): Promise<void> {
    this.current();
    if (isWorthCompacting(this.#position - this.#snapshotSize, this.#snapshotSize)) this.#write(SEAL);
    // A record that landed behind a seal does not come back, and is written again.
    for (this.#lastWritten = record; this.#lastWritten !== undefined; ) this.#write(record);
  }

  async spread(durable: boolean): Promise<void> {
    if (!durable) return;
    try {
      const file = await open(this.#pathOf(this.#generation), "r+");
      await file.datasync().finally(() => file.close());
    } catch (error) {
      // A file goes only once its successor is on disk.
      if (!isMissing(error)) throw this.#unavailable(error);
    }
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    this.#failure = new StateUnavailable("the shared state is closed");
    if (this.#file >= 0) closeSync(this.#file);
    this.#file = -1;
  }

  #poll(onError: (error: Error) => void): void {
    const failedBefore = this.#failure;
    this.#failure = undefined;
    try {
      const deleted = fstatSync(this.#file).nlink === 0;
      this.current();
      // Others could no longer find a file that was deleted by hand, so it gets a successor too.
      if (deleted && fstatSync(this.#file).nlink === 0) this.#write(SEAL);
    } catch (error) {
      if (!failedBefore) onError(error as Error);
    }
  }

  #write(line: string): void {
    // The first line break parts it from a torn line.
    const text = `\n${line}.\n`;
    try {
      if (writeSync(this.#file, text) < text.length) throw new Error("the disk is full");
    } catch (error) {
      throw this.#unavailable(error);
    }
    this.current();
  }

  /** Gives whether there was anything to read. */
  #read(): boolean {
    const length = readSync(this.#file, this.#buffer, 0, this.#buffer.length, this.#position);
    if (length === 0) return false;
    const lines = this.#buffer.toString("latin1", 0, length).split("\n");
    lines[0] = this.#unfinished + lines[0];
    this.#unfinished = lines.pop() ?? "";
    this.#position += length;
    try {
      for (const line of lines) if (!this.#sealed) this.#take(line);
    } catch (error) {
      // Nothing is skipped: the next attempt starts the file again.
      this.#rewind();
      throw error;
    }
    return true;
  }

  #take(line: string): void {
    if (this.#snapshotSize === 0) {
      if (!line.startsWith(HEADER)) throw new Error("it is in a format that this Postern does not read");
      this.#mirror.load(line.slice(HEADER.length));
      this.#snapshotSize = line.length;
    } else if (WHOLE_LINE.test(line)) {
      const record = line.slice(0, -1);
      if (record === SEAL) this.#sealed = true;
      else this.#mirror.apply(record);
      if (record === this.#lastWritten) this.#lastWritten = undefined;
    }
  }

  #openNewest(): void {
    ensureFolder(this.#folder, 0o700);
    for (;;) {
      const generation = Math.max(this.#newest(), this.#generation + 1);
      const path = this.#pathOf(generation);
      let file: number;
      try {
        createOnce(path, () => `${HEADER}${this.#mirror.snapshot()}\n`);
        file = openSync(path, constants.O_RDWR | constants.O_APPEND);
      } catch (error) {
        if (this.#newest() > generation) continue;
        throw error;
      }
      // A slow process may have made again a file that the others were done with.
      if (this.#newest() > generation) closeSync(file);
      else {
        this.#adopt(file, generation);
        return;
      }
    }
  }

  #adopt(file: number, generation: number): void {
    if (this.#file >= 0) closeSync(this.#file);
    this.#file = file;
    this.#generation = generation;
    this.#sealed = false;
    this.#rewind();
    for (const name of readdirSync(this.#folder)) {
      if (Number(FILE_NAME.exec(name)?.[1]) < generation) rmSync(join(this.#folder, name), { force: true });
    }
  }

  #rewind(): void {
    this.#position = 0;
    this.#snapshotSize = 0;
    this.#unfinished = "";
  }

  #newest(): number {
    const names = readdirSync(this.#folder).filter((name) => name.endsWith(".log"));
    return Math.max(0, ...names.map((name) => Number(FILE_NAME.exec(name)?.[1] ?? 0)));
  }

  #pathOf(generation: number): string {
    return join(this.#folder, `${generation}.log`);
  }

  #unavailable(cause: unknown): StateUnavailable {
    return new StateUnavailable(`cannot use the shared state in ${this.#folder}: ${(cause as Error).message}`, {
      cause,
    });
  }
}

function isMissing(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).code === "ENOENT";
}
