import * as z from "zod";
import { filePath, looksSecret } from "./fields.ts";

const SOURCE_FAULT =
  "must say where the secret is, never the secret itself. Write one of { env: NAME }, { file: PATH } or { command: [PROGRAM, ARGUMENT] }.";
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

export const secretSource = z
  .strictObject(
    {
      env: variable.optional().describe("A variable in Postern's own environment."),
      file: filePath.optional().describe("A file, relative to the rules file."),
      command: z
        .tuple([z.string(COMMAND_FAULT).min(1, COMMAND_FAULT)], z.string(), COMMAND_FAULT)
        .optional()
        .describe("A program that prints the secret, and its arguments."),
    },
    SOURCE_FAULT,
  )
  .refine((source) => Object.keys(source).length === 1, { error: SOURCE_FAULT, when: ({ issues }) => !issues.length })
  .meta({ id: "secret", description: "Where a secret is read from.", minProperties: 1, maxProperties: 1 });

const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/, "is not a header name. Write it like x-api-key, with no colon.")
  .toLowerCase()
  .refine(
    (text) => !RESERVED_HEADER.test(text.replaceAll("_", "-")),
    "names a header that frames or routes the request. Name the one that carries the key, like x-api-key.",
  );

const common = {
  cookies: z.boolean().default(true).describe("Whether this record keeps a cookie jar."),
  placeholders: z
    .union([z.array(variable), variable.transform((one) => [one])])
    .optional()
    .describe("Variables that `postern env` sets to a dummy value. Default: the one that the secret comes from."),
};

export const credential = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("bearer"), secret: secretSource, ...common }),
  z.strictObject({
    type: z.literal("basic"),
    username: z.string().regex(/^[^:\r\n]*$/, 'has a colon or a line break. The password belongs under "secret".'),
    secret: secretSource,
    ...common,
  }),
  z.strictObject({
    type: z.literal("header"),
    name: headerName,
    prefix: z
      .string()
      .regex(/^[ -~]*$/, "has a character that a header cannot carry. Use printable ASCII.")
      .default("")
      .describe('Goes before the secret, like "Token ".'),
    secret: secretSource,
    ...common,
  }),
  z.strictObject({
    type: z.literal("query"),
    name: z.string().regex(/^[\w.~$[\]-]+$/, "is not a parameter name. Write it like api_key."),
    secret: secretSource,
    ...common,
  }),
  z.strictObject({ type: z.literal("none"), ...common }),
]);
