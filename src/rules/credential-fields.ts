import { addressRange, filePath, looksSecret, name, oneOrMore, originPattern, parsed } from "./fields.ts";
import { duration } from "./limits.ts";
import { isWildcard } from "./origins.ts";
import { parseTarget } from "./target.ts";
import * as z from "./zod.ts";

const SOURCE_FAULT =
  "must say where the secret is, never the secret itself. Write one of { env: NAME }, { file: PATH }, { vault: NAME } or { command: [PROGRAM, ARGUMENT] }.";
const VARIABLE_FAULT = "is not the name of an environment variable. Write the name alone, like GITHUB_TOKEN.";
const COMMAND_FAULT = "must be a list, as no shell runs it. Write it like [gh, auth, token].";

/** Headers that frame or route a message, or that Postern manages itself. */
const RESERVED_HEADER =
  /^(?:host|content-length|transfer-encoding|connection|keep-alive|te|trailer|upgrade|expect|http2-settings|proxy-.*|postern-.*)$/;

const variable = z
  .string(VARIABLE_FAULT)
  .regex(/^[A-Za-z_]\w*$/, { error: VARIABLE_FAULT, abort: true })
  // The name reaches agents as a placeholder, so a token pasted here would too.
  .refine((text) => !looksSecret(text), "looks like a secret. Put it in a variable, and write that variable's name.");

/** A secret's source as the file has it, told apart from the settings around it. Paths are not yet resolved. */
export class WrittenSource {
  readonly written: {
    readonly env?: string;
    readonly file?: string;
    readonly vault?: string;
    readonly command?: readonly [string, ...string[]];
    readonly ttl?: number;
  };

  constructor(written: WrittenSource["written"]) {
    this.written = written;
  }
}

export const secretSource = z
  .strictObject(
    {
      env: variable.optional().describe("A variable in Postern's own environment."),
      file: filePath.optional().describe("A file, relative to the rules file."),
      command: z
        .tuple([z.string(COMMAND_FAULT).min(1, COMMAND_FAULT)], z.string(), COMMAND_FAULT)
        .optional()
        .describe("A program that prints the secret, and its arguments."),
      ttl: duration.optional().describe("How long a command's answer is used. Default: until a reload."),
      vault: name.optional().describe("An entry made with `postern secret set`."),
    },
    SOURCE_FAULT,
  )
  .refine(({ ttl: _, ...source }) => Object.keys(source).length === 1, {
    error: SOURCE_FAULT,
    when: ({ issues }) => !issues.length,
  })
  .refine(({ ttl, command }) => !ttl || command, { error: "applies only to a command. Remove it.", path: ["ttl"] })
  .meta({ id: "secret", description: "Where a secret is read from.", minProperties: 1, maxProperties: 2 })
  .transform((source) => new WrittenSource(source));

export const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/, "is not a header name. Write it like x-api-key, with no colon.")
  .toLowerCase()
  .refine(
    (text) => !RESERVED_HEADER.test(text.replaceAll("_", "-")),
    "names a header that frames or routes the request. Name the one that carries the key, like x-api-key.",
  );

export const headerText = z
  .string()
  .regex(/^[ -~]*$/, "has a character that a header cannot carry. Use printable ASCII.");

export const username = z
  .string()
  .regex(/^[^:\r\n]*$/, 'has a colon or a line break. The password belongs under "secret".');

/** YAML reads an id that is all digits as a number, and would round a long one. */
export const identifier = z.union([
  z.int("is too long for a number. Put it in quotes.").transform(String),
  z.string().regex(/^[ -~]+$/, "is not an id. Use printable ASCII."),
]);

/** Where Postern makes a call of its own. Kept as written, because an issuer is compared as text. */
export const endpointUrl = parsed(
  (text) => (/^[!-~]+$/.test(text) && !text.includes("#") && parseTarget(text) ? text : undefined),
  "is not a URL without a login or a fragment. Write it like https://login.example.com/oauth/token.",
);

export const exactOrigin = originPattern.refine(
  (origin) => !origin || !isWildcard(origin),
  "has a wildcard. Name each origin that may be sent the password.",
);

export const ownAddresses = oneOrMore(addressRange)
  .default([])
  .describe("Ranges admitted beyond the public addresses, for the calls that Postern makes for this record.");

const accountHeader = z.union([headerText, z.int().transform(String), z.null(), secretSource]);

/** The keys that a record of any type takes. */
export const common = {
  headers: z
    .record(headerName, accountHeader)
    .default({})
    .describe("Further headers of the account: text or a secret to set, null to remove."),
  clientCert: z
    .strictObject({ cert: filePath.transform((file) => new WrittenSource({ file })), key: secretSource })
    .optional()
    .describe("A certificate and key, in PEM, for mutual TLS."),
  cookies: z.boolean().default(true).describe("Whether this record keeps a cookie jar."),
  placeholders: z
    .union([z.array(variable), variable.transform((one) => [one])])
    .optional()
    .describe("Variables that `postern env` sets to a dummy value. Default: the one that the secret comes from."),
};
