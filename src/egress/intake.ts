import type { OnReadOpts, Socket } from "node:net";
import { HIGH_WATER } from "../http/buffers.ts";

// Takes a TLS socket's records as they are decrypted. Node would make a buffer for each and pass it down a stream.

const LARGEST_RECORD = 16 * 1024;
const SMALL = 4096;
const ROOM_KEPT_MS = 1000;

/** Every socket reads into it, so its bytes are copied out at once. */
const scratch = Buffer.allocUnsafeSlow(LARGEST_RECORD);
const readers = new WeakMap<Socket, (bytes: Buffer) => void>();

/** Until `readDirectly` is called, the socket that `open` makes is a stream like any other. */
export function withIntake<Opened extends Socket>(open: (onread: OnReadOpts) => Opened): Opened {
  // The records of a long body lie one after another, so that they can be joined without a copy.
  let room: Buffer | undefined;
  let used = 0;
  let idle: NodeJS.Timeout | undefined;
  function leaveRoom(): void {
    room = undefined;
  }
  function placeFor(length: number): Buffer {
    if (length < SMALL) leaveRoom();
    else if (!room || used + length > room.length) {
      room = Buffer.allocUnsafeSlow(Math.min(HIGH_WATER, 2 * (room?.length ?? length)));
      used = 0;
      idle = idle?.refresh() ?? setTimeout(leaveRoom, ROOM_KEPT_MS).unref();
    }
    used += length;
    return room ? room.subarray(used - length, used) : Buffer.allocUnsafe(length);
  }
  function callback(length: number): boolean {
    const bytes = placeFor(length);
    scratch.copy(bytes, 0, 0, length);
    const read = readers.get(socket);
    read?.(bytes);
    return read !== undefined || socket.push(bytes);
  }
  const socket = open({ buffer: scratch, callback });
  return socket;
}

/** Gives `read` all that comes, on any socket. After a pause, one read from the network may still be handed over. */
export function readDirectly(socket: Socket, read: (bytes: Buffer) => void): void {
  readers.set(socket.on("data", read), read);
}
