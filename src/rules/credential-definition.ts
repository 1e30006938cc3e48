import { homedir } from "node:os";
import { resolve } from "node:path";
import { WrittenSource } from "./credential-fields.ts";
import type { credential } from "./credential-schema.ts";
import type { SecretSource } from "./types.ts";
import type * as z from "./zod.ts";

/** Without both, no AWS SDK signs, wherever the real ones are kept. */
const AWS_VARIABLES = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];

type WrittenRecord = z.output<typeof credential>;

type Resolved<T> = T extends WrittenSource
  ? SecretSource
  : T extends readonly unknown[]
    ? T
    : T extends object
      ? { readonly [Key in keyof T]: Resolved<T[Key]> }
      : T;

/** A record as its type's schema reads it, with its defaults filled in and its paths resolved. */
export type CredentialDefinition = Resolved<WrittenRecord> & {
  readonly placeholders: readonly string[];
  /** Every secret that it needs. */
  readonly sources: readonly SecretSource[];
};

export type DefinitionOf<Type extends CredentialDefinition["type"]> = Extract<CredentialDefinition, { type: Type }>;

export function definitionOf(record: WrittenRecord, folder: string): CredentialDefinition {
  const sources: SecretSource[] = [];
  const resolveIn = (value: unknown): unknown => {
    if (value instanceof WrittenSource) return sources[sources.push(sourceOf(value, folder)) - 1];
    if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, resolveIn(inner)]));
  };
  const resolved = resolveIn(record) as Resolved<WrittenRecord>;
  const variables = sources.flatMap((source) => ("env" in source ? source.env : []));
  const placeholders = record.placeholders ?? (record.type === "aws" ? AWS_VARIABLES : variables);
  return { ...resolved, placeholders, sources };
}

/** Even a record of type `none` may have a secret header or a client certificate. */
export function holdsSecret(record: WrittenRecord | undefined): boolean {
  return record !== undefined && (record.type !== "none" || definitionOf(record, "/").sources.length > 0);
}

export function sourceOf({ written }: WrittenSource, folder: string): SecretSource {
  const { env, file, vault, command, ttl } = written;
  if (command) return { command, cwd: folder, ttl };
  if (vault) return { vault };
  return file ? { file: locate(file, folder) } : { env: env as string };
}

export function locate(path: string, folder: string): string {
  return path.startsWith("~/") ? resolve(homedir(), path.slice(2)) : resolve(folder, path);
}
