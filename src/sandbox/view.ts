import { readlinkSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { SandboxError } from "./errors.ts";
import { isWithin, type Route, routeOf } from "./paths.ts";

/** `private` is empty, writable and gone afterwards. */
type Access = "read" | "write" | "hidden" | "private";

/** Something of Postern's that the command must not change or, if `hidden`, read. */
export interface Guard {
  readonly path: string;
  readonly access: "read" | "hidden";
  /** Its name in an error. */
  readonly what: string;
  /** For a folder: what the user has opened further down stays open. */
  readonly shallow?: true;
}

/** The files that the command sees, each at its real path. What no mount covers does not exist there. */
export class View {
  readonly #mounts = new Map<string, Access>();
  /** What the user asked for, as against the mounts that follow from it. */
  readonly #granted = new Map<string, Access>();
  readonly #links = new Set<string>();

  /** The real paths that only a mount of their own keeps read-only. */
  readonly frozen = new Set<string>();

  /** Takes a real path. The deepest mount decides. */
  accessTo(path: string): Access {
    return this.#mounts.get(path) ?? (path === "/" ? "private" : this.accessTo(dirname(path)));
  }

  /** Whether the command could change what a path leads to, or what is there. */
  canChange(path: string): boolean {
    const { steps, links, end } = routeOf(path);
    return [...steps, ...links, end].some((each) => this.accessTo(each) === "write");
  }

  isGranted(path: string): boolean {
    return this.#granted.has(path);
  }

  makePrivate(path: string): void {
    this.#mounts.set(path, "private");
  }

  grant(path: string, access: "read" | "write"): void {
    const route = routeOf(path);
    if (!route.exists) throw new SandboxError(`${path} does not exist`);
    this.#granted.set(route.end, access);
    this.#mount(route, access);
  }

  /** Lets a path be read, if it exists and is not in view already. */
  show(path: string): void {
    const route = routeOf(path);
    if (!route.exists) return;
    for (const link of route.links) this.#links.add(link);
    if (this.accessTo(route.end) === "private") this.#mounts.set(route.end, "read");
  }

  /** Makes a path read-only, unless the user granted that very path. */
  freeze(path: string): void {
    const route = routeOf(path);
    if (!route.exists || this.accessTo(route.end) !== "write" || this.isGranted(route.end)) return;
    this.#mount(route, "read");
    this.frozen.add(route.end);
  }

  /** Gives the real path if that took a mount, and throws if no mount would do. */
  guard({ path, access, what, shallow }: Guard): string | undefined {
    const route = routeOf(path);
    const refuse = (problem: string): never => {
      throw new SandboxError(`${what} ${path} ${problem}`);
    };
    const link = route.links.find((each) => this.accessTo(dirname(each)) === "write");
    if (link) refuse(`is reached through the link ${link}, which the command could replace; use its real path`);
    const now = this.accessTo(route.end);
    if (!route.exists) {
      if (now === "write") refuse("does not exist, and the command could create it");
      if (now === "read" && access === "hidden") refuse("does not exist, and the command could read it once it does");
      return undefined;
    }
    for (const [open, granted] of this.#granted) {
      const inside = shallow ? open === route.end : isWithin(open, route.end);
      if (inside && (granted === "write" || access === "hidden")) {
        refuse(`cannot be kept from a command that may ${granted} ${open}; move it, or work in another folder`);
      }
    }
    if (now === "private" || now === "hidden" || now === access) return undefined;
    if (access === "hidden") {
      for (const inner of this.#mounts.keys()) if (isWithin(inner, route.end)) this.#mounts.delete(inner);
    }
    this.#mount(route, access);
    return route.end;
  }

  /** As bubblewrap's options, outer mounts first. */
  options(): string[] {
    const mounts = [...this.#mounts].sort(([a], [b]) => a.length - b.length);
    const links = [...this.#links].filter((link) => this.accessTo(link) === "private");
    return [
      ...mounts.flatMap(([path, access]) => mountOptions(path, access)),
      ...links.flatMap((link) => ["--symlink", readlinkSync(link), link]),
    ];
  }

  #mount({ steps, links, end }: Route, access: Access): void {
    // A mount point cannot be renamed, so no folder on the way can be swapped for one of the command's making.
    for (const step of steps) if (this.accessTo(step) === "write") this.#mounts.set(step, "write");
    for (const link of links) this.#links.add(link);
    this.#mounts.set(end, access);
  }
}

function mountOptions(path: string, access: Access): string[] {
  if (access === "private") return ["--tmpfs", path];
  if (access !== "hidden") return [access === "write" ? "--bind" : "--ro-bind", path, path];
  // Devices cannot be opened through this kind of mount, so the file reads as forbidden, not as empty.
  return statSync(path).isDirectory() ? ["--tmpfs", path, "--remount-ro", path] : ["--ro-bind", "/dev/null", path];
}
