import { accessSync, constants, lstatSync, readlinkSync, type Stats, statSync } from "node:fs";
import { delimiter, isAbsolute, join, resolve } from "node:path";

const MOST_LINKS = 40;

/** How the kernel gets to a path. Whoever can replace one of the steps decides where it leads. */
export interface Route {
  /** The real folders passed through, and the end itself. */
  readonly steps: readonly string[];
  readonly links: readonly string[];
  /** The real path, or the first part of it that is missing. */
  readonly end: string;
  readonly exists: boolean;
}

export function routeOf(path: string): Route {
  const [steps, links]: [string[], string[]] = [[], []];
  const ahead = resolve(path).split("/");
  let end = "/";
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    const next = join(end, name);
    const entry = entryAt(next);
    if (!entry || links.length > MOST_LINKS) return { steps, links, end: next, exists: false };
    if (entry.isSymbolicLink()) {
      const target = readlinkSync(next);
      links.push(next);
      ahead.unshift(...target.split("/"));
      if (isAbsolute(target)) end = "/";
    } else {
      end = next;
      steps.push(end);
    }
  }
  return { steps, links, end, exists: true };
}

/** What this user cannot look at, the command cannot either. */
export function entryAt(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === "/" ? folder : `${folder}/`);
}

export function searchPath(): string[] {
  return process.env.PATH?.split(delimiter) ?? [];
}

/** Where a shell in `cwd` would find a program. */
export function findProgram(name: string, cwd = "."): string | undefined {
  return (name.includes("/") ? [""] : searchPath()).map((folder) => resolve(cwd, folder, name)).find(isProgram);
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
