import { Doubt } from "./request.ts";

export type JsonObject = Readonly<Record<string, unknown>>;

/** One object's keys, folded. Most objects have few, and a list is then quicker than a set. */
type Keys = string[] | Set<string>;

const MOST_IN_A_LIST = 12;
const MOST_REMEMBERED = 1024;
const DEEPEST = 256;
const PLAIN_KEY = /^[ -[\]-~]*$/;
const QUOTE = 0x22;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/** Parses JSON that every server reads alike. */
export function parseUnambiguous(text: string): unknown {
  try {
    checkKeys(text);
    return JSON.parse(text);
  } catch (error) {
    throw error instanceof SyntaxError ? new Doubt("it is not valid JSON") : error;
  }
}

/** The messages of a batch, or the one message. A key that is not in `keys` could mean anything to the server. */
export function messagesIn(value: unknown, keys: readonly string[]): JsonObject[] {
  const messages: unknown[] = Array.isArray(value) ? value : [value];
  if (messages.length === 0) throw new Doubt("it is an empty batch");
  if (!messages.every(isObject)) throw new Doubt("a message in it is not a JSON object");
  if (!messages.every((message) => Object.keys(message).every((key) => keys.includes(key)))) {
    throw new Doubt(`a message in it has a key other than ${keys.join(", ")}`);
  }
  return messages;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The member that a lenient server would take for `name`. */
export function looseMember(value: unknown, name: string): unknown {
  const folded = fold(name);
  return isObject(value) ? Object.entries(value).find(([key]) => fold(key) === folded)?.[1] : undefined;
}

/** Go matches keys under Unicode folding (ſ is s) and repairs lone surrogates; C stops at a NUL. */
function fold(key: string): string {
  return key
    .replace(/\0.*/s, "")
    .replace(/\p{Cs}/gu, "\ufffd")
    .toLowerCase()
    .toUpperCase();
}

/** `JSON.parse` keeps the last of two keys and hides the first, which other parsers keep. Syntax is left to it. */
function checkKeys(text: string): void {
  const outer: (Keys | undefined)[] = [];
  const foldedKeys = new Map<string, string>();
  let keys: Keys | undefined;
  let [start, end] = [0, 0];
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      start = at;
      end = at = closingQuote(text, at);
    } else if (code === COLON) {
      keys = withKey(keys, foldRepeated(text.slice(start + 1, end), foldedKeys));
      start = end;
    } else if (code === OPEN_OBJECT || code === OPEN_ARRAY) {
      if (outer.push(keys) > DEEPEST) throw new Doubt(`its JSON is nested more than ${DEEPEST} deep`);
      keys = undefined;
    } else if (code === CLOSE_OBJECT || code === CLOSE_ARRAY) {
      keys = outer.pop();
    }
  }
}

/** A large body usually repeats a few keys, so each is folded once. */
function foldRepeated(written: string, known: Map<string, string>): string {
  if (known.size >= MOST_REMEMBERED) return foldWritten(written);
  let key = known.get(written);
  if (key === undefined) {
    key = foldWritten(written);
    known.set(written, key);
  }
  return key;
}

function foldWritten(written: string): string {
  return PLAIN_KEY.test(written) ? written.toUpperCase() : fold(JSON.parse(`"${written}"`));
}

function withKey(keys: Keys | undefined, key: string): Keys {
  if (!keys) return [key];
  if (Array.isArray(keys) ? keys.includes(key) : keys.has(key)) {
    throw new Doubt("it has a JSON key twice, or two that differ only in case");
  }
  if (!Array.isArray(keys)) return keys.add(key);
  return keys.push(key) > MOST_IN_A_LIST ? new Set(keys) : keys;
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}
