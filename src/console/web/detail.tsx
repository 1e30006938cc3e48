import type { JSX } from "preact";
import type { Exchange, Leg } from "../../audit/exchange.ts";
import type { Detail } from "../detail.ts";
import { Captured } from "./captured.tsx";
import { useAnswer } from "./client.ts";
import { go } from "./place.ts";
import { Result } from "./table.tsx";
import { Badge, Failure, Link, Request, size, Text, when } from "./text.tsx";

export function DetailPane({ id, version }: { id: string; version: number }): JSX.Element {
  const { data, error } = useAnswer<Detail>(`exchange?id=${encodeURIComponent(id)}`, version);
  return (
    <aside class="card detail" aria-label="Exchange">
      <header>
        {data && <Result {...data} />}
        <span class="faint">{data && when(data.exchange.time)}</span>
        <button type="button" onClick={() => go({ id: undefined })}>
          Close
        </button>
      </header>
      <Failure of={error} />
      {data && <Explained {...data} />}
    </aside>
  );
}

function Explained({ exchange, refused, title, reason, entry, mayBeCaptured }: Detail): JSX.Element {
  const { method, url, time, agent, session, credential, parent, hops, bytesUp, bytesDown, durationMs, ...others } =
    exchange;
  const { verdict, code, rule, reason: _, firstStatus, ...rest } = others;
  const first = {
    ...exchange,
    cause: "request",
    code: verdict === "deny" ? code : null,
    status: hops.length > 0 ? (firstStatus ?? null) : exchange.status,
  };
  const links = Object.entries({ agent, session, credential, parent }).filter(([, value]) => value);
  return (
    <>
      <h2>
        <Request method={method} url={url} />
      </h2>
      <div class={refused ? "notice bad" : "notice good"}>
        <strong>
          <Text of={title ?? (refused ? "Refused" : rule ? `Allowed by the rule ${rule}` : "Postern's own call")} />
        </strong>
        {reason && <Text of={reason} />}
        <span>{effectOf(exchange)}</span>
      </div>
      <dl>
        {links.map(([name, value]) => (
          <>
            <dt>{name}</dt>
            <dd>
              <Link to={{ [name === "parent" ? "id" : name]: value }}>
                <Text of={value} />
              </Link>
            </dd>
          </>
        ))}
      </dl>
      {hops.length > 0 && (
        <>
          <h3>Hops</h3>
          <ol class="hops">{[first, ...hops].map(hopOf)}</ol>
        </>
      )}
      {mayBeCaptured && <Captured key={exchange.id} id={exchange.id} />}
      {entry !== undefined && (
        <>
          <h3>The rule that matched</h3>
          <Value of={entry} />
        </>
      )}
      <h3>Record</h3>
      <Value of={{ verdict, code, ...rest }} />
      {hops.map((hop, index) => (
        <details>
          <summary>Record of hop {index + 1}</summary>
          <Value of={hop} />
        </details>
      ))}
    </>
  );
}

function effectOf({ sent, hops, bytesUp, bytesDown, durationMs }: Exchange): string {
  if (sent === null) return "It has no outcome: it is still open, or a crash cut it short.";
  if (!sent) return "Nothing was sent.";
  const which = hops.at(-1)?.sent === false ? "Earlier hops were sent" : "It was sent";
  return `${which}: ${size(bytesUp)} up, ${size(bytesDown)} down, ${durationMs} ms.`;
}

function hopOf({
  cause,
  method,
  url,
  verdict,
  code,
  status,
  credential,
  address,
}: Leg & { cause: string }): JSX.Element {
  const tone = verdict === "deny" ? "bad" : "good";
  return (
    <li class={tone}>
      <Request method={method} url={url} />
      <div class="faint">
        <Badge tone={tone} of={code ?? status ?? verdict} />{" "}
        <Text of={[cause, credential ? `with ${credential}` : "no credential", address].filter(Boolean).join(" · ")} />
      </div>
    </li>
  );
}

/** Any JSON, so that a field which this page has never heard of still shows. */
export function Value({ of }: { of: unknown }): JSX.Element {
  if (typeof of !== "object" || of === null) return <Text of={of} />;
  if (Array.isArray(of) && of.every((item) => typeof item !== "object")) return <Text of={of.join(", ") || null} />;
  const fields = Object.entries(of).filter(([, value]) => value !== null && value !== undefined);
  return (
    <dl>
      {fields.map(([name, value]) => (
        <>
          <dt>
            <Text of={name} />
          </dt>
          <dd>
            <Value of={value} />
          </dd>
        </>
      ))}
    </dl>
  );
}
