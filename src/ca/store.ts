import { existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { orStateError, StateError } from "../state/errors.ts";
import { createOnce } from "../state/files.ts";
import type { StateFolder } from "../state/folder.ts";
import { endOf, formatTerm, parseTerm, rootOf, type Term } from "./authority-file.ts";
import { type Authority, createAuthority, DAY, isOwn } from "./certificates.ts";
import { publishClientFiles } from "./client-files.ts";

/** The CA that signs now, then those that are waiting to take over. */
export type Succession = readonly [Term, ...Term[]];

const FIRST = "ca.key";
const LATER = /^ca-(\d+)\.key$/;
const EXTEND_WITHIN = 365 * DAY;

/** Loads the CA that signs now, made on first use, and brings the files that clients need in `certs/` up to date. */
export function loadAuthority(folder: StateFolder): Authority {
  return loadSuccession(folder)[0];
}

export function loadSuccession(folder: StateFolder): Succession {
  createOnce(join(folder.keys, FIRST), () => formatTerm(createAuthority(), 0));
  extendIfDue(folder);
  const succession = readSuccession(folder);
  const end = endOf(succession[0]);
  if (end <= Date.now()) {
    const fix = 'replace it with "postern ca import" or "postern ca renew"';
    throw new StateError(`the CA in ${folder.keys} expired on ${new Date(end).toISOString()}; ${fix}`);
  }
  publishClientFiles(folder.certs, [...new Set(succession.map((term) => rootOf(term).toString()))].join(""));
  return succession;
}

/** Has clients trust `authority` from now on, and lets it sign once they have had `overlap` to learn of it. */
export function addAuthority(folder: StateFolder, authority: Authority, overlap: number): Succession {
  const first = !existsSync(join(folder.keys, FIRST));
  const signsFrom = first ? 0 : takeover(readSuccession(folder)[0], authority, overlap);
  const text = formatTerm(authority, signsFrom);
  if (createOnce(first ? join(folder.keys, FIRST) : nextFile(authorityFiles(folder)), () => text) !== text) {
    throw new StateError('another command changed the CA at the same moment; see "postern ca show"');
  }
  return loadSuccession(folder);
}

/** The overlap outlasts neither CA. */
function takeover(signer: Authority, next: Authority, overlap: number): number {
  const trustedAlready = rootOf(signer).raw.equals(rootOf(next).raw);
  return Math.min(Date.now() + (trustedAlready ? 0 : overlap), endOf(signer), Math.max(Date.now(), endOf(next) - DAY));
}

/** Oldest first. They lie beside the real `ca.key`, so that a link into a mounted volume finds its successors too. */
export function authorityFiles(folder: StateFolder): [string, ...string[]] {
  return orStateError(`cannot read the CA in ${folder.keys}`, () => {
    const first = realpathSync(join(folder.keys, FIRST));
    const later = readdirSync(dirname(first)).filter((name) => LATER.test(name));
    return [first, ...later.sort((a, b) => numberOf(a) - numberOf(b)).map((name) => join(dirname(first), name))];
  });
}

function numberOf(path: string): number {
  return Number(/ca-(\d+)\.key$/.exec(path)?.[1] ?? 1);
}

function nextFile(files: readonly [string, ...string[]]): string {
  return join(dirname(files[0]), `ca-${Math.max(...files.map(numberOf)) + 1}.key`);
}

function readSuccession(folder: StateFolder): Succession {
  const terms = authorityFiles(folder).map((path) => {
    const text = orStateError(`cannot read ${path}`, () => readFileSync(path, "utf8"));
    return orStateError(`${path} is damaged; restore it from a backup, or delete it to make a new CA`, () =>
      parseTerm(text),
    );
  });
  const signer = terms.findLastIndex(({ signsFrom }) => signsFrom <= Date.now());
  return terms.slice(Math.max(signer, 0)) as [Term, ...Term[]];
}

/**
 * In its last year, Postern's own CA gets a new certificate for the same key. Either certificate vouches for every
 * leaf, so no client notices, and replicas that each do this to their own copy still agree.
 */
function extendIfDue(folder: StateFolder): void {
  const next = nextFile(authorityFiles(folder));
  const [signer, waiting] = readSuccession(folder);
  if (waiting || !isOwn(signer) || endOf(signer) - Date.now() > EXTEND_WITHIN) return;
  try {
    createOnce(next, () => formatTerm(createAuthority(signer.key), Date.now()));
  } catch (error) {
    // The keys may be mounted read-only. The CA serves until its end, of which a running proxy warns.
    if (!(error instanceof StateError)) throw error;
  }
}
