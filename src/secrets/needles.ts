import type { Secret } from "./secret.ts";
import { MOST_GROWTH } from "./spellings.ts";

export type Span = readonly [start: number, end: number];

const LONGEST_WINDOW = 64;
const SHORTEST_REACH = 512;

/**
 * Finds every spelling of some secrets in one pass, by Wu and Manber's method: the three bytes at the end of a
 * window say how far it can skip. Most bytes are never read, however many secrets there are.
 */
export class Needles {
  /** No match is longer. It follows only from the secrets' rough length, never from their values. */
  readonly reach: number;
  readonly empty: boolean;
  /** No match is shorter. */
  readonly shortest: number;
  readonly #skips: Uint8Array;
  readonly #candidates = new Map<number, Buffer[]>();

  constructor(secrets: readonly Secret[]) {
    const needles = secrets.flatMap((secret) => secret.revealSpellings());
    const longest = secrets.reduce((most, secret) => Math.max(most, secret.byteLength), 1);
    const window = needles.reduce((least, needle) => Math.min(least, needle.length), LONGEST_WINDOW);
    this.reach = Math.max(SHORTEST_REACH, 2 ** Math.ceil(Math.log2(longest * MOST_GROWTH)));
    this.empty = needles.length === 0;
    this.shortest = window;
    const slots = this.empty ? 1 : 2 ** Math.min(18, Math.max(12, Math.ceil(Math.log2(needles.length * window * 8))));
    const skips = new Uint8Array(slots).fill(window - 2);
    for (const needle of needles) {
      for (let last = 2; last < window; last++) {
        const slot = hash(needle, last) & (slots - 1);
        skips[slot] = Math.min(skips[slot] as number, window - 1 - last);
      }
      const key = hash(needle, window - 1);
      const alike = this.#candidates.get(key);
      if (alike) alike.push(needle);
      else this.#candidates.set(key, [needle]);
    }
    this.#skips = skips;
  }

  /** Adds each match to `spans`. Matches may overlap. */
  find(bytes: Buffer, spans: Span[]): void {
    if (this.empty) return;
    const skips = this.#skips;
    const mask = skips.length - 1;
    for (let last = this.shortest - 1; last < bytes.length; ) {
      const key = hash(bytes, last);
      const skip = skips[key & mask] as number;
      if (skip === 0) this.#confirm(bytes, last - this.shortest + 1, key, spans);
      last += skip || 1;
    }
  }

  #confirm(bytes: Buffer, start: number, key: number, spans: Span[]): void {
    for (const needle of this.#candidates.get(key) ?? []) {
      let matched = 0;
      while (matched < needle.length && bytes[start + matched] === needle[matched]) matched++;
      if (matched === needle.length) spans.push([start, start + matched]);
    }
  }
}

/** Where any of the sets matches. */
export function findSecrets(sets: readonly Needles[], bytes: Buffer): Span[] {
  const spans: Span[] = [];
  for (const needles of sets) needles.find(bytes, spans);
  return spans;
}

function hash(bytes: Buffer, last: number): number {
  const three = ((bytes[last - 2] as number) << 16) | ((bytes[last - 1] as number) << 8) | (bytes[last] as number);
  return Math.imul(three, 0x9e3779b1) >>> 12;
}
