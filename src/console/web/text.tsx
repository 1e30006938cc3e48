import type { ComponentChildren, JSX } from "preact";
import { escapeControls, formatSize } from "../../audit/text.ts";
import { go, linkTo, type Place } from "./place.ts";

// Swedish dates are written year first, as the filters read them.
const DATE_AND_TIME = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

/** Text from the log, with control, bidirectional and invisible characters spelled out and marked. */
export function Text({ of }: { of: unknown }): JSX.Element {
  if (of === null || of === undefined) return <span class="faint">–</span>;
  const pieces = (typeof of === "object" ? JSON.stringify(of) : String(of)).split(/([^ -~]+)/);
  return (
    <span class="text">
      {pieces.map((piece) => (escapeControls(piece) === piece ? piece : <mark>{escapeControls(piece)}</mark>))}
    </span>
  );
}

export function Lines({ of }: { of: string }): JSX.Element {
  return (
    <pre>
      {of.split("\n").map((line) => (
        <>
          <Text of={line} />
          {"\n"}
        </>
      ))}
    </pre>
  );
}

/** Never a link: following it would send what the agent was stopped from sending. */
export function Request({ method, url }: { method?: string | null; url?: string | null }): JSX.Element {
  const [, scheme = "", host = "", rest = url ?? ""] = /^(https?:\/\/)([^/?]*)(.*)$/s.exec(url ?? "") ?? [];
  return (
    <span class="request">
      <b>
        <Text of={method} />
      </b>{" "}
      {scheme === "http://" && scheme}
      <em>
        <Text of={host} />
      </em>
      <Text of={rest} />
    </span>
  );
}

export function Badge({ tone, of }: { tone: "good" | "bad" | "warn" | "plain"; of: unknown }): JSX.Element {
  return (
    <span class={`badge ${tone}`}>
      <Text of={of} />
    </span>
  );
}

export function Link({
  to,
  current,
  children,
}: {
  to: Place;
  current?: boolean;
  children: ComponentChildren;
}): JSX.Element {
  function onClick(event: MouseEvent): void {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(to);
  }
  return (
    <a href={linkTo(to)} aria-current={current ? "page" : undefined} onClick={onClick}>
      {children}
    </a>
  );
}

export function Failure({ of }: { of: Error | undefined }): JSX.Element | null {
  if (!of) return null;
  return (
    <div class="notice bad" role="alert">
      <Lines of={of.message} />
    </div>
  );
}

export function Figure({ label, value, tone }: { label: string; value: string; tone?: string }): JSX.Element {
  return (
    <div class={`figure ${tone ?? ""}`}>
      <span>{label}</span>
      <strong>{value}</strong>
    </div>
  );
}

/** A titled table. Each row is a list of cells. */
export function Listing(props: {
  title: string;
  columns: string[];
  rows: ComponentChildren[][];
  empty: string;
}): JSX.Element {
  return (
    <section class="card listing">
      <h2>{props.title}</h2>
      {props.rows.length === 0 ? (
        <p class="faint">{props.empty}</p>
      ) : (
        <table>
          <thead>
            <tr>
              {props.columns.map((column) => (
                <th>{column}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {props.rows.map((cells) => (
              <tr>
                {cells.map((cell) => (
                  <td>{cell}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </section>
  );
}

export function number(value: number): string {
  return value.toLocaleString("en");
}

export function size(bytes: number | null | undefined): string {
  return typeof bytes === "number" ? formatSize(bytes) : "–";
}

export function when(time: number | string): string {
  return DATE_AND_TIME.format(new Date(time));
}
