import type { JSX } from "preact";
import type { Highlight } from "../../audit/summary.ts";
import type { Highlights } from "../api.ts";
import type { Access, Use } from "../figures.ts";
import { useAnswer } from "./client.ts";
import { Flow } from "./flow.tsx";
import { filtersOf, type ViewProps } from "./place.ts";
import { Failure, Link, Listing, number, size, Text, when } from "./text.tsx";

export function AccessView({ place, filters, version }: ViewProps): JSX.Element {
  const { data, error } = useAnswer<Access>(`access?${filters}`, version);
  if (!data) return <Failure of={error} />;
  const summarized = filtersOf({ ...place, q: undefined });
  return (
    <>
      <Flow uses={data.uses} />
      <Listing
        title={`Who used which credential, and where${data.omitted ? ` (${number(data.omitted)} more left out)` : ""}`}
        columns={["agent", "credential", "origin", "allowed", "refused", "sent", "received"]}
        rows={data.uses.map(cellsOf)}
        empty="No exchange matches."
      />
      <Unusual key={summarized} filters={summarized} />
    </>
  );
}

function cellsOf({ agent, credential, origin, allowed, refused, bytesUp, bytesDown }: Use): (JSX.Element | string)[] {
  return [
    <Text of={agent} />,
    <Text of={credential} />,
    <Link to={{ view: "traffic", agent, credential, host: origin }}>
      <Text of={origin} />
    </Link>,
    number(allowed),
    <span class={refused ? "alarming" : "faint"}>{number(refused)}</span>,
    size(bytesUp),
    size(bytesDown),
  ];
}

/** This reads the files again, so it does not follow the log. */
function Unusual({ filters }: { filters: string }): JSX.Element {
  const { data, error } = useAnswer<Highlights>(`highlights?${filters}`, 0);
  const empty = data ? "None." : "Reading the log…";
  const linked = ({ id, url }: Highlight): JSX.Element => (
    <Link to={{ id }}>
      <Text of={url} />
    </Link>
  );
  if (error) return <Failure of={error} />;
  return (
    <div class="side-by-side">
      <Listing
        title="Newest origins"
        columns={["first seen", "origin"]}
        rows={data?.firstSeen.map((seen) => [when(seen.time), linked(seen)]) ?? []}
        empty={empty}
      />
      <Listing
        title="Bursts of refusals"
        columns={["from", "caller", "refused"]}
        rows={
          data?.bursts.map(({ first, caller, refused }) => [when(first), <Text of={caller} />, number(refused)]) ?? []
        }
        empty={empty}
      />
      <Listing
        title="Largest uploads"
        columns={["sent", "to"]}
        rows={data?.uploads.map((upload) => [size(upload.bytesUp), linked(upload)]) ?? []}
        empty={empty}
      />
    </div>
  );
}
