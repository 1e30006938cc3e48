/** Copying a larger piece costs more than passing it on by itself. */
const LARGEST_COPIED = 48 * 1024;

/** Takes pieces off the front of a queue that is not empty, as one: those that lie together, or else small ones. */
export function takeJoined(queue: Buffer[]): Buffer {
  if (queue.length === 1) return queue.pop() as Buffer;
  const first = queue[0] as Buffer;
  let count = 1;
  if (adjoins(first, queue[1])) {
    let size = first.length;
    while (adjoins(queue[count - 1] as Buffer, queue[count])) size += (queue[count++] as Buffer).length;
    queue.splice(0, count);
    return Buffer.from(first.buffer, first.byteOffset, size);
  }
  const isCopied = (piece: Buffer | undefined, next: Buffer | undefined): boolean =>
    piece !== undefined && piece.length <= LARGEST_COPIED && !adjoins(piece, next);
  if (isCopied(first, undefined)) while (isCopied(queue[count], queue[count + 1])) count++;
  return count === 1 ? (queue.shift() as Buffer) : Buffer.concat(queue.splice(0, count));
}

function adjoins(piece: Buffer, next: Buffer | undefined): boolean {
  return next?.byteOffset === piece.byteOffset + piece.length && next.buffer === piece.buffer;
}
