import { readFileSync } from "node:fs";
import { endOf, parseAuthority } from "../../ca/authority-file.ts";
import { type Authority, createAuthority } from "../../ca/certificates.ts";
import { addAuthority, loadSuccession, type Succession } from "../../ca/store.ts";
import { parseDuration } from "../../rules/quantities.ts";
import { orStateError } from "../../state/errors.ts";
import { openStateFolder } from "../../state/folder.ts";
import { UsageError } from "../errors.ts";
import { type LocationOptions, stateFolder } from "../locations.ts";

interface RenewOptions extends LocationOptions {
  readonly overlap: string;
}

interface ImportOptions extends RenewOptions {
  readonly cert: string;
  readonly key: string;
}

export function show(options: LocationOptions): void {
  print(loadSuccession(openStateFolder(stateFolder(options).path)));
}

export function renew(options: RenewOptions): void {
  add(createAuthority(), options);
}

export function importAuthority(options: ImportOptions): void {
  const authority = orStateError("cannot import the CA", () =>
    parseAuthority(readFileSync(options.key, "utf8"), readFileSync(options.cert, "utf8")),
  );
  const { validFrom } = authority.certificate;
  if (Date.parse(validFrom) > Date.now()) throw new UsageError(`${options.cert} is not valid before ${validFrom}`);
  if (endOf(authority) <= Date.now()) throw new UsageError(`${options.cert} expired on ${timeOf(endOf(authority))}`);
  add(authority, options);
}

function add(authority: Authority, options: RenewOptions): void {
  const overlap = options.overlap === "0" ? 0 : parseDuration(options.overlap);
  if (overlap === undefined)
    throw new UsageError(`--overlap must be 0 or a duration such as 7d, not "${options.overlap}"`);
  const succession = addAuthority(openStateFolder(stateFolder(options).path), authority, overlap);
  print(succession);
  const [, waiting] = succession;
  if (waiting)
    console.log(`\nAgents that have read certs/ already must read it again by ${timeOf(waiting.signsFrom)}.`);
}

function print(succession: Succession): void {
  const blocks = succession.map((term, index) =>
    [
      term.certificate.subject.replaceAll("\n", ", "),
      `  signs    ${index === 0 ? "now" : `from ${timeOf(term.signsFrom)}`}`,
      `  expires  ${timeOf(endOf(term))}`,
      `  SHA-256  ${term.certificate.fingerprint256}`,
    ].join("\n"),
  );
  console.log(blocks.join("\n"));
}

function timeOf(epochMs: number): string {
  return new Date(epochMs).toISOString().replace(/\.\d+/, "");
}
