import { createPublicKey, type KeyObject } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { findLog, type Log } from "../../audit/source.ts";
import { safeJson } from "../../audit/text.ts";
import { type Finding, type Verification, type VerifyOptions, verifyLog } from "../../audit/verify.ts";
import { UsageError } from "../errors.ts";
import { stateFolder } from "../locations.ts";
import { counted, formatTime, plain, print, table, withProgress } from "../terminal.ts";
import { type LogOptions, logPath } from "./options.ts";

export interface TrustOptions extends LogOptions {
  readonly key?: readonly string[];
  readonly expect?: readonly string[];
}

export async function verify(options: TrustOptions): Promise<number> {
  const verification = await verifyChosen(findLog(logPath(options)), options);
  // Set before printing, in case the reader of the output leaves early.
  process.exitCode = verification.ok ? 0 : 1;
  await print(options.json ? `${safeJson(verification)}\n` : report(verification));
  return process.exitCode;
}

export function verifyChosen(log: Log, options: TrustOptions): Promise<Verification> {
  const malformed = options.expect?.find((hash) => !/^[0-9a-f]{32,64}$/i.test(hash));
  if (malformed !== undefined)
    throw new UsageError(`--expect: "${malformed}" is not a checkpoint's hash (32 to 64 hex digits)`);
  const trust = trustedKeys(options);
  return withProgress("Verifying", log.size, (onBytes) =>
    verifyLog(log, { ...trust, expect: options.expect, onBytes }),
  );
}

/** The state folder's key binds its own log. A log from elsewhere may well have another signer. */
export function trustedKeys(options: TrustOptions): VerifyOptions {
  if (options.key) return { keys: options.key.map(readKey) };
  const state = stateFolder(options).path;
  const file = join(state, "certs", "audit.pub");
  if (!existsSync(file)) return {};
  const path = logPath(options);
  return [path, dirname(path)].includes(join(state, "audit")) ? { keys: [readKey(file)] } : { knownKey: readKey(file) };
}

function readKey(file: string): KeyObject {
  const pem = readFileSync(file);
  try {
    const key = createPublicKey(pem);
    if (key.asymmetricKeyType === "ed25519") return key;
  } catch {
    // Reported below, like a key of another type.
  }
  throw new UsageError(`${file} is not an Ed25519 key in PEM, as certs/audit.pub is`);
}

/** All that qualifies the result, a line each. */
export function caveats({ signers, confirmed, notes, problems }: Verification): string[] {
  const signer = `signer not confirmed: ${signers[0]} is only what the log says. Give --key with a copy of certs/audit.pub.`;
  return [...(confirmed || signers.length === 0 ? [] : [signer]), ...[...notes, ...problems].map(describeFinding)];
}

function describeFinding({ kind, file, line, message }: Finding): string {
  const place = file && [basename(file), line].filter(Boolean).join(":");
  return [kind, place, message].filter(Boolean).join(": ");
}

function report(verification: Verification): string {
  const { ok, chains, confirmed, signers, problems } = verification;
  const layOut = table([
    { title: "CHAIN" },
    { title: "FILES", right: true },
    { title: "EXCHANGES", right: true },
    { title: "SIGNED" },
    { title: "CLOSED" },
    { title: "LAST CHECKPOINT" },
  ]);
  const rows = chains.map(({ chain, files, exchanges, signedAt, closed, hash }) => [
    chain,
    files,
    exchanges,
    signedAt && formatTime(signedAt),
    closed ? "yes" : "no",
    hash,
  ]);
  const exchanges = chains.reduce((sum, chain) => sum + chain.exchanges, 0);
  const lines = [
    ...(confirmed ? signers.map((signer) => `signer confirmed: ${signer}`) : []),
    ...caveats(verification),
    ok
      ? `OK: ${counted(exchanges, "exchange")} in ${counted(chains.length, "chain")}`
      : `FAILED: ${counted(problems.length, "problem")}`,
  ];
  return `${rows.length > 0 ? `${layOut(rows)}\n` : ""}${lines.map(plain).join("\n")}\n`;
}
