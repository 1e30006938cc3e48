import { compileGlob, type Glob, matchesGlob } from "./globs.ts";

/** A path without its query. Its segments are cut only when a rule asks for them. */
export interface Path {
  /** The path as written, then every other way in which a server might read it. */
  readonly readings: readonly [string, ...string[]];
  written: readonly string[] | undefined;
  loose: readonly (readonly string[])[] | undefined;
}

export type PathMatcher = (path: Path) => boolean;

const NOT_IN_TARGET = /[^\x21\x22\x24-\x7e]/;
const HAS_OTHER_READINGS = /[%;\\]/;
const DOT_SEGMENT = /\/\s*\.\.?\s*(?:\/|$)/;
const MAX_READINGS = 24;

/** What servers, and the proxies in front of them, do to a path: any of these, in any order, any number of times. */
const REREADINGS: readonly ((path: string) => string)[] = [
  decode,
  (path) => path.replaceAll("\\", "/"),
  (path) => path.replace(/;[^/]*/g, ""),
  (path) => path.replace(/[?#\0].*/s, ""),
];

/** Reads a request's path and query. Gives a phrase that says what is wrong if it cannot be judged. */
export function readPath(target: string): Path | string {
  if (!target.startsWith("/")) return "does not start with /";
  if (NOT_IN_TARGET.test(target))
    return "has a #, a space, a control character or a non-ASCII byte that is not escaped";
  const query = target.indexOf("?");
  const readings = readingsOf(query === -1 ? target : target.slice(0, query));
  if (!readings) return "is escaped in too many layers";
  if (readings.some(hasDotSegment)) return "has a . or .. segment";
  return { readings, written: undefined, loose: undefined };
}

/** For `rules`: matches the path as it is written. Most globs of a large file are never tried, so each waits for its first use. */
export function matchAsWritten(patterns: readonly string[]): PathMatcher {
  let globs: readonly Glob[] | undefined;
  return (path) => {
    globs ??= patterns.map((pattern) => compileGlob(writtenSegments(pattern)));
    path.written ??= writtenSegments(path.readings[0]);
    return matchesAny(globs, path.written);
  };
}

/** For `deny` and guards: also matches if any reading of the path fits any reading of a pattern. */
export function matchAnyReading(patterns: readonly string[]): PathMatcher {
  const asWritten = matchAsWritten(patterns);
  let globs: readonly Glob[] | undefined;
  return (path) => {
    globs ??= patterns.flatMap((pattern) => readingsOf(pattern) ?? []).map((text) => compileGlob(looseSegments(text)));
    for (const segments of looseReadings(path)) if (matchesAny(globs, segments)) return true;
    return asWritten(path);
  };
}

export function looseReadings(path: Path): readonly (readonly string[])[] {
  path.loose ??= path.readings.map(looseSegments);
  return path.loose;
}

/** For each reading of a glob, the segments before its first wildcard, spelled as `looseReadings` spells them. */
export function leadingSegments(pattern: string): string[][] {
  return (readingsOf(pattern) ?? [pattern]).map(looseSegments).map((segments) => {
    const wildcard = segments.findIndex((segment) => segment.includes("*"));
    return wildcard === -1 ? segments : segments.slice(0, wildcard);
  });
}

function matchesAny(globs: readonly Glob[], segments: readonly string[]): boolean {
  for (const glob of globs) if (matchesGlob(glob, segments)) return true;
  return false;
}

function hasDotSegment(reading: string): boolean {
  return DOT_SEGMENT.test(reading);
}

function readingsOf(path: string): Path["readings"] | undefined {
  if (!HAS_OTHER_READINGS.test(path)) return [path];
  const readings = new Set([path]);
  for (const reading of readings) {
    for (const reread of REREADINGS) readings.add(reread(reading));
    if (readings.size > MAX_READINGS) return undefined;
  }
  return [...readings] as [string, ...string[]];
}

/** `%2f` and `%2F` are the same escape to every server (RFC 3986, section 2.1). */
function writtenSegments(path: string): string[] {
  return (path.includes("%") ? path.replace(/%[0-9a-f]{2}/gi, (hex) => hex.toUpperCase()) : path).split("/");
}

function looseSegments(reading: string): string[] {
  const segments: string[] = [];
  for (let segment of reading.split("/")) {
    // A router may cut segments first and decode them after, so that `%2F` stays inside one.
    for (let before = ""; segment !== before && segment.includes("%"); segment = decode(segment)) before = segment;
    // Through upper case, so that the dotless ı meets i as it does in Java and .NET.
    segment = segment.trim().toUpperCase().toLowerCase();
    if (segment) segments.push(segment);
  }
  return segments;
}

/** One layer of escapes, with IIS's `%u002e`, overlong UTF-8, and look-alikes such as the full-width dot. */
function decode(text: string): string {
  return text
    .replace(/%u([0-9a-f]{4})|%c([01])%([89ab][0-9a-f])|(?:%(?!c[01])[0-9a-f]{2})+/gi, decodeEscape)
    .replace(/\P{ASCII}/gu, (character) => character.normalize("NFKD"));
}

function decodeEscape(run: string, unit?: string, high?: string, low?: string): string {
  if (unit) return String.fromCharCode(Number.parseInt(unit, 16));
  if (low) return String.fromCharCode((Number(high) << 6) | (Number.parseInt(low, 16) & 0x3f));
  return Buffer.from(run.replaceAll("%", ""), "hex").toString();
}
