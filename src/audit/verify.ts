import { hash, type KeyObject } from "node:crypto";
import type { LogFile } from "./folder.ts";
import { decodeKey, encodeKey, type FoundChain, type Header, readSigned } from "./format.ts";
import { type Log, peekHeader } from "./source.ts";
import { type ChainReport, type Claims, type Finding, type SignedFile, verifyChain } from "./verify-chain.ts";

export type { ChainReport, Finding };

export interface VerifyOptions {
  /** Every file must be signed by one of these. Without any, by the key of the log's first file. */
  readonly keys?: readonly KeyObject[] | undefined;
  /** Stands in for `keys` if any file names it. */
  readonly knownKey?: KeyObject | undefined;
  /** Hashes of checkpoints that must be in the log, or the starts of such hashes. */
  readonly expect?: readonly string[] | undefined;
  readonly onBytes?: ((count: number) => void) | undefined;
}

export interface Verification {
  readonly ok: boolean;
  readonly signers: readonly string[];
  /** The signers were known from outside the log. */
  readonly confirmed: boolean;
  readonly chains: readonly Omit<ChainReport, "problem" | "notes">[];
  readonly problems: readonly Finding[];
  /** What a reader should know, though it is not tampering. */
  readonly notes: readonly Finding[];
}

interface ClaimedFile extends LogFile {
  readonly line: string | undefined;
  readonly key: KeyObject | undefined;
}

function fingerprint(key: KeyObject): string {
  return `sha256:${hash("sha256", Buffer.from(encodeKey(key), "base64"), "hex")}`;
}

export async function verifyLog(log: Log, options: VerifyOptions = {}): Promise<Verification> {
  const claimed = [...log.chains.values()].map((files) => files.map(withClaimedKey));
  const { keys, confirmed } = chooseKeys(claimed.flat(), options);
  const signed = claimed.map((files) => files.map((file) => withSignedHeader(file, keys)));
  const headers = signed.flat().flatMap((file) => file.signed?.header ?? []);
  const horizon = headers.reduce((latest, header) => Math.max(latest, header.retiredThrough ?? 0), 0);
  const sightings = sightingsOf(headers);
  const unmet = new Set(options.expect?.map((text) => text.toLowerCase()));
  const findings: Finding[] = log.chains.size === 0 ? [{ kind: "missing", message: "there are no log files" }] : [];
  const chains: Verification["chains"][number][] = [];

  function onCheckpoint(found: string): void {
    for (const expected of unmet) if (found.startsWith(expected)) unmet.delete(expected);
  }

  for (const files of signed) {
    const { chain } = files[0] as SignedFile;
    const foreign = files.find(({ key }) => key && !keys.some((trusted) => trusted.equals(key)));
    if (foreign?.key) {
      const message = `signed by another key, ${fingerprint(foreign.key)}`;
      findings.push({ kind: "signer", message, chain, file: foreign.path, line: 1 });
      continue;
    }
    const claims: Claims = new Map(sightings.get(chain)?.map((end) => [end.records, end]));
    const { problem, notes, ...report } = await verifyChain(chain, files, claims, {
      onCheckpoint,
      onBytes: options.onBytes,
    });
    findings.push(...(log.partial ? [] : judgeStart(files, horizon)), ...(problem ? [problem] : []), ...notes);
    chains.push(report);
  }

  for (const file of log.strays) findings.push({ kind: "ignored", file, message: "not named like a log file" });
  if (log.partial) findings.push({ kind: "partial", message: "only this file was checked, not those around it" });
  for (const [chain, ends] of sightings) {
    if (!log.partial && !log.chains.has(chain)) findings.push(judgeAbsence(chain, ends, horizon));
  }
  for (const expected of unmet) {
    findings.push({ kind: "missing", message: `no verified checkpoint has the expected hash ${expected}` });
  }
  const problems = findings.filter(isProblem);
  const notes = findings.filter((finding) => !isProblem(finding));
  return { ok: problems.length === 0, signers: keys.map(fingerprint), confirmed, chains, problems, notes };
}

function isProblem({ kind }: Finding): boolean {
  return kind === "tampered" || kind === "missing" || kind === "signer" || kind === "unreadable";
}

function withClaimedKey(file: LogFile): ClaimedFile {
  const first = peekHeader(file.path);
  return { ...file, line: first?.line, key: first && decodeKey(first.header.key) };
}

function chooseKeys(
  files: readonly ClaimedFile[],
  { keys = [], knownKey }: VerifyOptions,
): { keys: readonly KeyObject[]; confirmed: boolean } {
  if (keys.length > 0) return { keys, confirmed: true };
  if (knownKey && files.some(({ key }) => key?.equals(knownKey))) return { keys: [knownKey], confirmed: true };
  return { keys: files.flatMap(({ key }) => key ?? []).slice(0, 1), confirmed: false };
}

function withSignedHeader(file: ClaimedFile, keys: readonly KeyObject[]): ClaimedFile & SignedFile {
  const key = keys.find((trusted) => file.key?.equals(trusted));
  const header = key && file.line?.startsWith('{"header":') ? (readSigned(file.line, key) as Header) : undefined;
  return { ...file, signed: key && header && { header, key } };
}

type Sighting = FoundChain & { readonly by: string };

function sightingsOf(headers: readonly Header[]): Map<string, Sighting[]> {
  const sightings = new Map<string, Sighting[]>();
  for (const header of headers) {
    for (const end of header.found) {
      const ends = sightings.get(end.chain) ?? [];
      ends.push({ ...end, by: `chain ${header.chain}` });
      sightings.set(end.chain, ends);
    }
  }
  return sightings;
}

function judgeStart([first]: readonly SignedFile[], horizon: number): Finding[] {
  if (!first || first.number === 1) return [];
  const { chain, path: file, number } = first;
  const which = number === 2 ? "file 1 of this chain was" : `files 1 to ${number - 1} of this chain were`;
  return (first.signed?.header.previousTime ?? Infinity) <= horizon
    ? [{ kind: "retired", message: `${which} removed by retention`, chain, file }]
    : [{ kind: "missing", message: `${which} removed, and not by retention`, chain, file }];
}

function judgeAbsence(chain: string, ends: readonly Sighting[], horizon: number): Finding {
  const recent = ends.find((end) => end.time > horizon);
  return recent
    ? { kind: "missing", message: `chain ${chain} is missing: ${recent.by} saw it`, chain }
    : { kind: "retired", message: `chain ${chain} was removed by retention`, chain };
}
