import { type OriginPattern, parseOriginPattern } from "./origins.ts";
import { readPath } from "./paths.ts";
import { parseRange } from "./ranges.ts";
import * as z from "./zod.ts";

// The kinds of value in a rules file. A message reads after the name of its key, and never quotes the value:
// a secret may have been pasted anywhere.

/** Text that `parse` can read. */
export function parsed<Value>(
  parse: (text: string) => Value | undefined,
  fault: string | ((text: string) => string),
): z.ZodType<Value, string> {
  const faultOf = (text: string): string => (typeof fault === "string" ? fault : fault(text));
  return z.string({ error: faultOf("") }).transform((text, context) => {
    const value = parse(text);
    if (value === undefined) context.addIssue({ code: "custom", message: faultOf(text) });
    return value as Value;
  });
}

/** One value or a list of them. An empty list is refused, since it could mean all or none. */
export function oneOrMore<Value>(item: z.ZodType<Value>): z.ZodType<Value[]> {
  return z.union([
    z.array(item).min(1, "is an empty list. Add an entry, or remove the key."),
    item.transform((one) => [one]),
  ]);
}

/** Long, with digits and lower case: more like a token than like a name that someone chose. */
export function looksSecret(text: string): boolean {
  return (text.match(/[a-z0-9]{16,}/gi) ?? []).some(
    (run) => /\d/.test(run) || (/[a-z]/.test(run) && /[A-Z]/.test(run)),
  );
}

const NAME_FAULT = "is not a name. Use up to 64 letters, digits, dots, hyphens and underscores.";
export const name = z.string(NAME_FAULT).regex(/^[A-Za-z0-9][\w.-]{0,63}$/, NAME_FAULT);

export const filePath = z.string().min(1, "is empty. Give a path, relative to the rules file.");

export const originPattern: z.ZodType<OriginPattern, string> = parsed(parseOriginPattern, (text) => {
  if (text.includes("@")) return "has a login in it. Remove it, and define a credential instead.";
  if (/^wss?:/i.test(text)) return "has a WebSocket scheme. Write https:// for wss://, and http:// for ws://.";
  if (/[^:/]\/[^/]/.test(text))
    return 'has a path. Keep the scheme, host and port here, and put the path under "paths".';
  return 'is not an origin. Write it like https://api.example.com, http://localhost:8080 or "*.example.com".';
});

export const addressRange = parsed(
  parseRange,
  "is not an IP address or range. Write it like 127.0.0.1 or 10.2.0.0/16.",
);

export const method = parsed(
  (text) => (/^(?!(?:connect|all|any)$)[a-z][a-z-]*$/i.test(text) ? text.toUpperCase() : undefined),
  'is not a method. List methods like [GET, POST], or leave "methods" out to cover all.',
);

export const pathGlob = z.string().transform((written, context) => {
  // Clients escape these before they send them.
  const glob = written.replace(/[ \P{ASCII}]+/gu, (run) => Buffer.from(run).toString("hex").replace(/../g, "%$&"));
  const fault = globFault(glob);
  if (fault) context.addIssue({ code: "custom", message: fault });
  return glob;
});

function globFault(glob: string): string | undefined {
  if (glob.includes("?")) return "has a query. Remove it: only the path is matched.";
  if (/[^/]\*\*|\*\*[^/]/.test(glob))
    return "has ** inside a segment. Give it a segment of its own, as in /a/**/*.json.";
  if (/[{}]/.test(glob))
    return "has braces. Only * and ** are special: write * for any one segment, or list each path.";
  const path = readPath(glob);
  return typeof path === "string" ? `${path}. Write it like /repos/acme/**.` : undefined;
}
