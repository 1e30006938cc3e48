/** Shorter text turns up by chance, and masking it would damage clean responses. */
export const SHORTEST_MASKED = 6;

/** No spelling is more than this many times as long as its secret: base64, with each character as `\uXXXX`. */
export const MOST_GROWTH = 8;

// Encoders differ in which characters they escape.
const PERCENT_ESCAPED = [
  /[^\w.!~*'()-]/gu, // JavaScript's encodeURIComponent
  /[^\w.!~*'();/?:@&=+$,#-]/gu, // JavaScript's encodeURI
  /[^\w.~-]/gu, // RFC 3986
  /[^\w.~/-]/gu, // Python's quote
  /[^\w.*-]/gu, // HTML forms
  /[^\w.-]/gu, // PHP's urlencode
];
const UNICODE_ESCAPED = [
  /[^ -~]/g, // Python, PHP
  /[<>&]/g, // Go
  /[<>&=']/g, // Gson
  /[^ -~]|[<>&'+`]/g, // .NET
];

/** A secret as it is, in base64, percent-encoded and JSON-escaped. No spelling holds a control character. */
export function spellingsOf(secret: string): Buffer[] {
  const spellings = new Set<string>();
  const literal = secret.trim();
  for (const text of [literal, ...base64Forms(literal)]) {
    spellings.add(text);
    if (/[^A-Za-z0-9_-]/.test(text)) for (const escaped of escapedForms(text)) spellings.add(escaped);
  }
  for (const escaped of inBothCases(literal, /./gsu, percent)) spellings.add(escaped);
  if (literal.length < SHORTEST_MASKED) return [];
  // A server that takes a header's bytes for Latin-1 echoes them as other characters.
  const misread = Buffer.from(literal).toString("latin1");
  if (misread !== literal) for (const text of [misread, ...jsonForms(misread)]) spellings.add(text);
  // A stream is released at each control character, so a secret of several lines is found line by line.
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are the point
  const lines = [...spellings].flatMap((text) => text.split(/[\x00-\x1f]+/));
  return lines.filter((line) => line.length >= SHORTEST_MASKED).map((line) => Buffer.from(line));
}

/** At each of its three alignments in a longer text, the characters that the secret alone determines. */
function base64Forms(text: string): string[] {
  const bytes = Buffer.from(text);
  return [0, 1, 2].flatMap((offset) => {
    const padded = Buffer.concat([Buffer.alloc(offset), bytes]);
    const [start, end] = [Math.ceil((offset * 4) / 3), Math.floor((padded.length * 4) / 3)];
    return [padded.toString("base64").slice(start, end), padded.toString("base64url").slice(start, end)];
  });
}

function escapedForms(text: string): string[] {
  const percents = PERCENT_ESCAPED.flatMap((pattern) => inBothCases(text, pattern, percent));
  return [...percents, ...percents.map((form) => form.replaceAll("%20", "+")), ...jsonForms(text)];
}

function jsonForms(text: string): string[] {
  const plain = JSON.stringify(text).slice(1, -1);
  const forms = [plain, ...UNICODE_ESCAPED.flatMap((pattern) => inBothCases(plain, pattern, unicode))];
  return [...forms, ...forms.map((form) => form.replaceAll("/", "\\/"))];
}

type Escape = (character: string, inCase: (hex: string) => string) => string;

const percent: Escape = (character, inCase) => inCase(Buffer.from(character).toString("hex")).replace(/../g, "%$&");
const unicode: Escape = (character, inCase) => `\\u${inCase(character.charCodeAt(0).toString(16).padStart(4, "0"))}`;

function inBothCases(text: string, pattern: RegExp, write: Escape): string[] {
  return [
    text.replace(pattern, (character) => write(character, (hex) => hex)),
    text.replace(pattern, (character) => write(character, (hex) => hex.toUpperCase())),
  ];
}
