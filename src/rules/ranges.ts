import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { LRUCache } from "lru-cache";
import type { AddressRange } from "./types.ts";

/** A large file repeats a few ranges in thousands of rules. */
const known = new LRUCache<string, AddressRange>({ max: 256 });

/** Reads an address or a CIDR range. Octal and shortened IPv4 are not read: `010.1` is rarely meant as 8.0.0.1. */
export function parseRange(text: string): AddressRange | undefined {
  const range = known.get(text) ?? readRange(text);
  if (range) known.set(text, range);
  return range;
}

function readRange(text: string): AddressRange | undefined {
  const [, address = "", prefix] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const family = isIP(address);
  const bits = family === 4 ? 32 : 128;
  const length = Number(prefix ?? bits);
  return family && length <= bits ? [ipaddr.parse(address), length] : undefined;
}

export function formatRange([network, length]: AddressRange): string {
  return `${network}/${length}`;
}

export function rangesOverlap([a, aLength]: AddressRange, [b, bLength]: AddressRange): boolean {
  return a.kind() === b.kind() && a.match(b, Math.min(aLength, bLength));
}
