import * as z from "zod";
import { common, headerName, headerText, secretSource, username } from "./credential-fields.ts";

export const credential = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("bearer"), secret: secretSource, ...common }),
  z.strictObject({
    type: z.literal("basic"),
    username,
    secret: secretSource,
    ...common,
  }),
  z.strictObject({
    type: z.literal("header"),
    name: headerName,
    prefix: headerText.default("").describe('Goes before the secret, like "Token ".'),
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
