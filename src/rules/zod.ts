// All that Postern uses of zod. The build puts their code in this file's place: as published, zod is about a hundred
// modules, most of them translations, and loading those took a quarter of a command's time.

export type { core, output, ZodObject, ZodType } from "zod";
export {
  array,
  boolean,
  discriminatedUnion,
  enum,
  int,
  literal,
  never,
  null,
  record,
  strictObject,
  string,
  tuple,
  union,
} from "zod";
