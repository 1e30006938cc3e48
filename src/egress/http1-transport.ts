import { EventEmitter } from "node:events";
import type { Socket } from "node:net";

const INTERIM = /^HTTP\/1\.[01] 1/;
const STATUS_END = "HTTP/1.1 100".length;
const DIGIT_ONE = 0x31;

/**
 * What undici is given in place of the socket: the part of a socket that it uses. Bytes reach its parser as they
 * come, with no stream between, and an unasked `100 Continue`, on which it would fail, is shown to it as a 102.
 */
export class Http1Transport extends EventEmitter {
  readonly #socket: Socket;
  readonly #headLimit: number;
  /** Read from the socket, and not yet by the parser. */
  #unread: Buffer | undefined;
  #paused = false;
  #ended = false;
  #atStatusLine = false;

  constructor(socket: Socket, headLimit: number) {
    super();
    this.#socket = socket;
    this.#headLimit = headLimit;
  }

  /** Call it once undici is listening. */
  start(): void {
    const socket = this.#socket;
    socket.on("data", (bytes: Buffer) => {
      this.#unread = this.#unread ? Buffer.concat([this.#unread, bytes]) : bytes;
      this.emit("readable");
      // The parser stopped short, because the agent is slow. An unfinished interim head needs more, though.
      this.#paused = this.#unread !== undefined && !this.#atStatusLine;
      if (this.#paused) socket.pause();
    });
    // Held open until the parser has had all that came before the end.
    socket.allowHalfOpen = true;
    socket.on("end", () => {
      this.#ended = true;
      if (!this.#unread || this.#atStatusLine) this.#end();
    });
    socket.on("error", (error) => this.listenerCount("error") > 0 && this.emit("error", error));
    socket.on("drain", () => this.emit("drain"));
    socket.on("close", () => this.emit("close"));
    socket.resume();
  }

  expectHead(): void {
    this.#atStatusLine = true;
  }

  read(): Buffer | null {
    const bytes = this.#unread;
    if (!bytes) {
      if (this.#paused) this.#socket.resume();
      this.#paused = false;
      if (this.#ended) setImmediate(() => this.#unread || this.#end());
      return null;
    }
    const length = this.#atStatusLine ? this.#readyLength(bytes) : bytes.length;
    if (length === 0) return null;
    this.#unread = length < bytes.length ? bytes.subarray(length) : undefined;
    return length < bytes.length ? bytes.subarray(0, length) : bytes;
  }

  unshift(bytes: Buffer): void {
    if (bytes.length > 0) this.#unread = this.#unread ? Buffer.concat([bytes, this.#unread]) : bytes;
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
    this.#socket.destroy(error);
  }

  /** With `on`, how undici knows a stream. */
  pipe(): never {
    throw new Error("the transport cannot be piped");
  }

  get destroyed(): boolean {
    return this.#socket.destroyed;
  }

  get errored(): Error | null {
    return this.#socket.errored;
  }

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
