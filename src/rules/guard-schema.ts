import { name, oneOrMore } from "./fields.ts";
import { count, duration } from "./limits.ts";
import * as z from "./zod.ts";

const GLOB_FAULT = "is not a name or a glob. Only * is special: write it like get_* and list each choice.";

const nameGlobs = oneOrMore(z.string(GLOB_FAULT).regex(/^[^\p{Cc}?,[\]{}|]{1,256}$/u, GLOB_FAULT));
const operation = z
  .string()
  .toLowerCase()
  .pipe(z.enum(["query", "mutation", "subscription"]));

/** The keys that can refuse a request after its rule has matched. */
export const guardKeys = {
  mcp: z
    .strictObject({
      tools: nameGlobs.optional().describe("The tools that may be called and listed. Default: none."),
      methods: nameGlobs.optional().describe("Further methods to open, like resources/read."),
    })
    .optional()
    .describe("Holds MCP over Streamable HTTP to these tools."),
  graphql: z
    .strictObject({
      operations: oneOrMore(operation).prefault(["query"]).describe("The operation types that may run."),
      fields: nameGlobs.optional().describe("The root fields that may be selected. Default: all."),
    })
    .optional()
    .describe("Holds GraphQL to these operations."),
  labels: z
    .strictObject({
      add: oneOrMore(name).optional().describe("Marks the session before the response reaches it."),
      refuse: oneOrMore(name).optional().describe("Closes the rule to a session with one of these marks."),
    })
    .refine(({ add, refuse }) => add || refuse, 'is empty. Give it "add" or "refuse", or remove it.')
    .optional(),
  approve: z.boolean().optional().describe("Holds each request until an operator approves it."),
  limit: z
    .strictObject({ requests: count, per: duration })
    .optional()
    .describe("How many requests each agent may make in a time."),
};

export const GUARD_KEYS = Object.keys(guardKeys) as (keyof typeof guardKeys)[];

export type GuardEntry = z.output<z.ZodObject<typeof guardKeys>>;
