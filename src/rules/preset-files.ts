import { readdirSync, readFileSync } from "node:fs";
import { readDocument } from "./document.ts";

const FOLDER = new URL("../../rules/presets/", import.meta.url);

export const PARAMETERS = ["origin", "repositories", "access", "lfsUploads", "narrowed"] as const;
export type Parameter = (typeof PARAMETERS)[number];

export type Condition = "mirror" | "public" | "read" | "write" | "login" | "anonymous" | "narrowed" | "lfsUploads";

/** A rule as in a rules file, but for these keys. Paths may have `{base}` or `{repository}` in them. */
export interface Template {
  readonly id: string;
  /** All must hold. A rule for `mirror` has no origin of its own. */
  readonly when?: readonly Condition[];
  /** Whether it is given the entry's `credential`. */
  readonly credential?: true;
  readonly paths?: readonly string[];
}

export interface Preset {
  readonly takes?: readonly Parameter[];
  readonly needs?: readonly Parameter[];
  /** YAML for `postern init` to write. */
  readonly starter?: { readonly credential?: string; readonly keys?: readonly string[] };
  readonly rules: readonly Template[];
}

export const PRESET_NAMES = readdirSync(FOLDER)
  .flatMap((file) => /^(.+)\.yaml$/.exec(file)?.[1] ?? [])
  .sort();

const presets = new Map<string, Preset>();

/** `name` is one of `PRESET_NAMES`. */
export function readPreset(name: string): Preset {
  const preset =
    presets.get(name) ?? (readDocument(readFileSync(new URL(`${name}.yaml`, FOLDER), "utf8"), name).data as Preset);
  presets.set(name, preset);
  return preset;
}
