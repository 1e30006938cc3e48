import { type Headers, header } from "../../http/message.ts";

export interface Challenge {
  /** In lower case, like the parameters' names. */
  readonly scheme: string;
  readonly parameters: ReadonlyMap<string, string>;
}

const LONGEST = 16 * 1024;
/** A scheme, or a parameter with a quoted or bare value. */
const ELEMENT = /([^\s,="]+)(?:[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]*)))?/g;

/** The challenges of a 401 (RFC 9110, 11.6.1), in order. One header may hold several. */
export function challengesIn(headers: Headers): Challenge[] {
  const text = header(headers, "www-authenticate") ?? "";
  if (text.length > LONGEST) return [];
  const challenges: { scheme: string; parameters: Map<string, string> }[] = [];
  for (const [, name = "", quoted, bare] of text.matchAll(ELEMENT)) {
    const value = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) challenges.push({ scheme: name.toLowerCase(), parameters: new Map() });
    else challenges.at(-1)?.parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}
