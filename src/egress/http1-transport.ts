import { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import { HIGH_WATER } from "../http/buffers.ts";
import { takeJoined } from "../http/join.ts";
import { endOfTurn } from "../http/turns.ts";
import { readDirectly } from "./intake.ts";

const INTERIM = /^HTTP\/1\.[01] 1/;
const STATUS_END = "HTTP/1.1 100".length;
const DIGIT_ONE = 0x31;

/**
 * What undici is given in place of the socket: the part of a socket that it uses. Bytes reach its parser once in each
 * turn, with no stream between, and an unasked `100 Continue`, on which it would fail, is shown to it as a 102.
 */
export class Http1Transport extends EventEmitter {
  readonly #socket: Socket;
  readonly #headLimit: number;
  /** Read from the socket, and not yet by the parser. */
  readonly #unread: Buffer[] = [];
  /** How many of those bytes the parser has yet to be told of. */
  #untold = 0;
  #paused = false;
  #ended = false;
  #dropped = false;
  #atStatusLine = false;
  #alone = false;

  constructor(socket: Socket, headLimit: number) {
    super();
    this.#socket = socket;
    this.#headLimit = headLimit;
  }

  /** Call it once undici is listening. */
  start(): void {
    const socket = this.#socket;
    readDirectly(socket, (bytes) => this.#receive(bytes));
    // Held open until the parser has had all that came before the end.
    socket.allowHalfOpen = true;
    socket.on("end", () => {
      this.#tell();
      this.#ended = true;
      if (this.#unread.length === 0 || this.#atStatusLine) this.#end();
    });
    socket.on("error", (error) => {
      this.#tell();
      if (this.listenerCount("error") > 0) this.emit("error", error);
    });
    socket.on("drain", () => this.emit("drain"));
    socket.on("close", () => {
      this.#untold = 0;
      this.emit("close");
    });
    socket.resume();
  }

  expectHead(alone: boolean): void {
    this.#atStatusLine = true;
    this.#alone = alone;
  }

  read(): Buffer | null {
    const unread = this.#unread;
    if (unread.length === 0) {
      if (this.#paused) this.#socket.resume();
      this.#paused = false;
      if (this.#ended) setImmediate(() => unread.length > 0 || this.#end());
      return null;
    }
    const bytes = this.#atStatusLine && unread.length > 1 ? Buffer.concat(unread.splice(0)) : takeJoined(unread);
    const length = this.#atStatusLine ? this.#readyLength(bytes) : bytes.length;
    if (length === bytes.length) return bytes;
    unread.push(bytes.subarray(length));
    return length === 0 ? null : bytes.subarray(0, length);
  }

  unshift(bytes: Buffer): void {
    if (bytes.length > 0) this.#unread.unshift(bytes);
  }

  write(data: string | Buffer, encoding?: BufferEncoding): boolean {
    return this.#socket.write(data, encoding);
  }

  cork(): void {
    this.#socket.cork();
  }

  uncork(): void {
    this.#socket.uncork();
  }

  destroy(error?: Error): void {
    this.#dropped = true;
    this.#socket.destroy(error);
  }

  /** With `on`, how undici knows a stream. */
  pipe(): never {
    throw new Error("the transport cannot be piped");
  }

  /** An origin's last words, such as a 413 before a reset, are still to be parsed. */
  get destroyed(): boolean {
    return this.#dropped || (this.#socket.destroyed && this.#untold === 0);
  }

  get readableLength(): number {
    return this.#unread.reduce((size, { length }) => size + length, this.#socket.readableLength);
  }

  get errored(): Error | null {
    return this.#socket.errored;
  }

  #receive(bytes: Buffer): void {
    const first = this.#untold === 0;
    this.#unread.push(bytes);
    this.#untold += bytes.length;
    if (this.#untold >= HIGH_WATER || (this.#alone && this.#atStatusLine)) this.#tell();
    else if (first) endOfTurn().then(this.#tell);
  }

  readonly #tell = (): void => {
    if (this.#untold === 0) return;
    this.emit("readable");
    this.#untold = 0;
    // The parser stopped short, because the agent is slow. An unfinished interim head needs more, though.
    this.#paused ||= this.#unread.length > 0 && !this.#atStatusLine;
    if (this.#paused) this.#socket.pause();
  };

  /** An interim head goes to the parser alone and whole, so that the next read starts at a status line again. */
  #readyLength(bytes: Buffer): number {
    if (bytes.length < STATUS_END) return 0;
    const interim = bytes[STATUS_END - 3] === DIGIT_ONE && INTERIM.test(bytes.toString("latin1", 0, STATUS_END));
    const end = interim ? bytes.indexOf("\r\n\r\n") : -1;
    if (interim && end < 0 && bytes.length < this.#headLimit) return 0;
    this.#atStatusLine = end >= 0;
    if (end < 0) return bytes.length;
    if (bytes.toString("latin1", STATUS_END - 3, STATUS_END) === "100") bytes.write("2", STATUS_END - 1);
    return end + 4;
  }

  #end(): void {
    if (this.destroyed) return;
    this.#ended = false;
    this.emit("end");
    this.#socket.destroy();
  }
}
