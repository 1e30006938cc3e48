import type { JSX } from "preact";
import type { Finding } from "../../audit/verify.ts";
import type { LogStatus } from "../watch.ts";
import { call } from "./client.ts";
import { Badge, Listing, number, Text, when } from "./text.tsx";

export function ChainBadge({ status: { chain, loading, problems, version } }: { status: LogStatus }): JSX.Element {
  if (loading !== undefined) return <Badge tone="plain" of={`Reading ${Math.floor(loading * 100)}%`} />;
  if (!chain) return <Badge tone="plain" of="Verifying…" />;
  if (!chain.ok)
    return <Badge tone="bad" of={version === 0 && chain.chains.length === 0 ? "No log" : "Verification failed"} />;
  if (problems.length > 0) return <Badge tone="warn" of="Not read whole" />;
  if (!chain.confirmed) return <Badge tone="warn" of="Signer not confirmed" />;
  // Usual while a proxy writes, but anyone who can write to the folder could have added those records.
  if (chain.notes.some(({ kind }) => kind === "unsigned")) return <Badge tone="plain" of="Verified but for its tail" />;
  return <Badge tone="good" of="Chain verified" />;
}

export function ChainView({ status }: { status: LogStatus }): JSX.Element {
  const { chain, problems, verifying } = status;
  if (!chain) return <p class="empty">The log is being read and verified.</p>;
  const findings = [
    ...chain.problems.map((finding) => cellsOf(finding, "bad")),
    ...chain.notes.map((finding) => cellsOf(finding, "plain")),
    ...problems.map((message) => [<Badge tone="warn" of="reading" />, <Text of={null} />, <Text of={message} />]),
  ];
  return (
    <>
      <section class="card">
        <header>
          <h2>{chain.ok ? "Every hash and signature holds" : "This log failed verification"}</h2>
          <span class="faint">
            <Text of={status.path} />, as of {when(chain.time)}
          </span>
          <button type="button" disabled={verifying} onClick={() => call("verify", "")}>
            Verify again
          </button>
        </header>
        {chain.signers.map((signer) => (
          <p class={chain.confirmed ? "notice good" : "notice warn"}>
            <strong>
              {chain.confirmed
                ? "The signer's key is known from outside the log."
                : "The signer is only what the log says, and a forger can sign a whole log. Start the console with --key and a copy of certs/audit.pub."}
            </strong>
            <code>{signer}</code>
          </p>
        ))}
      </section>
      <Listing title="Findings" columns={["kind", "where", "what"]} rows={findings} empty="None." />
      <Listing
        title="Chains, one for each process"
        columns={["chain", "files", "exchanges", "last signed", "closed", "last checkpoint"]}
        rows={chain.chains.map(({ chain: name, files, exchanges, signedAt, closed, hash }) => [
          <Text of={name} />,
          number(files),
          number(exchanges),
          <Text of={signedAt && when(signedAt)} />,
          closed ? "yes" : "no",
          <code>{hash}</code>,
        ])}
        empty="None."
      />
    </>
  );
}

function cellsOf({ kind, file, line, chain, message }: Finding, tone: "bad" | "plain"): JSX.Element[] {
  const where = file ? [file.split("/").at(-1), line].filter(Boolean).join(":") : chain;
  return [<Badge tone={tone} of={kind} />, <Text of={where} />, <Text of={message} />];
}
