import { chmodSync, constants, existsSync, readlinkSync, renameSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { SandboxError } from "./errors.ts";
import { entryAt, findProgram, isWithin, routeOf, searchPath } from "./paths.ts";
import { View } from "./view.ts";

const SYSTEM = [
  "/usr",
  "/bin",
  "/sbin",
  "/lib",
  "/lib32",
  "/lib64",
  "/etc",
  "/opt",
  "/nix/store",
  "/sys/devices/system/cpu",
];
/** File modes do not keep these from a command that root starts. */
const ROOT_ONLY = ["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

/** What a shell's prompt, git or an editor runs from a project without being asked to. */
const RUN_FROM_PROJECT = [
  ...["", "/config", "/config.worktree", "/commondir", "/hooks", "/modules"].map((part) => `.git${part}`),
  ...[".githooks", ".husky", ".envrc", ".vscode", ".idea"],
];
/** These may be links into a project, or lie in a folder opened with `--write`. */
const RUN_FROM_HOME = [
  ...[".profile", ".bashrc", ".bash_profile", ".bash_login", ".zshenv", ".zprofile", ".zshrc", ".gitconfig", ".ssh"],
  ...["fish", "git", "systemd", "autostart", "environment.d"].map((name) => `.config/${name}`),
];

export interface Wishes {
  readonly program: string;
  readonly read: readonly string[];
  readonly write: readonly string[];
}

export interface Workspace {
  readonly view: View;
  readonly home: string;
  /** Once the command has ended, renames what it left where no mount could forbid it. Gives the new names. */
  setAsidePlanted(): string[];
}

/** The system and the programs on PATH to read, the working folder to write, and an empty home. */
export function planWorkspace({ program, read, write }: Wishes): Workspace {
  const home = existsSync(homedir()) && homedir() !== "/" ? routeOf(homedir()).end : "/home/agent";
  const writable = [".", ...write].map((path) => routeOf(path).end);
  for (const folder of writable) {
    const held = [home, "/usr", "/etc"].find((path) => isWithin(path, folder));
    if (held) throw new SandboxError(`the command may not write to all of ${held}; work in a project's own folder`);
  }

  const view = new View();
  for (const path of ["/tmp", "/var/tmp", home]) view.makePrivate(path);
  for (const path of [".", ...write]) view.grant(path, "write");
  for (const path of read) view.grant(path, "read");
  for (const path of [...SYSTEM, ...programFolders(), process.execPath, findProgram(program) ?? []].flat()) {
    if (![home, "/tmp", "/run"].some((kept) => isWithin(kept, routeOf(path).end))) view.show(path);
  }
  if (process.getuid?.() === 0)
    for (const path of ROOT_ONLY.filter(existsSync)) view.guard({ path, access: "hidden", what: "the system's" });

  const runOutside = [
    ...writable.flatMap((folder) => RUN_FROM_PROJECT.map((name) => join(folder, name))),
    ...RUN_FROM_HOME.map((name) => join(home, name)),
    ...searchPath().map((folder) => resolve(folder)),
  ];
  for (const path of runOutside) view.freeze(path);
  return { view, home, setAsidePlanted: watchForPlanted(runOutside, view) };
}

/** With the libraries beside them, as version managers lay them out. Not `share`, where keyrings are kept. */
function programFolders(): string[] {
  return [...searchPath(), dirname(process.execPath)]
    .filter((folder) => folder.startsWith("/"))
    .flatMap((folder) =>
      (basename(folder) === "bin" ? [".", "../lib", "../libexec"] : ["."]).map((part) => join(folder, part)),
    );
}

/** A link, or a name that is not there yet, cannot be mounted over. */
function watchForPlanted(paths: readonly string[], view: View): () => string[] {
  const stateOf = (path: string): string => {
    const { links, end, exists } = routeOf(path);
    return [...links.map((link) => readlinkSync(link)), exists && end].join("\0");
  };
  const before = new Map(paths.map((path) => [path, stateOf(path)]));
  const oldLinks = new Map(paths.flatMap((path) => routeOf(path).links).map((link) => [link, readlinkSync(link)]));
  return () =>
    [...before].flatMap(([path, state]) => {
      if (!entryAt(path) || stateOf(path) === state) return [];
      const { links, end } = routeOf(path);
      const planted = links.find((link) => oldLinks.get(link) !== readlinkSync(link)) ?? end;
      if (view.accessTo(planted) !== "write" || view.isGranted(planted)) return [];
      const aside = `${planted}.untrusted-${Date.now()}`;
      // The command may have taken away the right to rename.
      const parent = dirname(planted);
      const { mode } = statSync(parent);
      if (!(mode & constants.S_IWUSR)) chmodSync(parent, mode | constants.S_IWUSR);
      renameSync(planted, aside);
      return aside;
    });
}
