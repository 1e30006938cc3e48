import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Ruling } from "../../audit/replay.ts";
import type { Change, Trial } from "../trial.ts";
import type { LogStatus } from "../watch.ts";
import { call, type Loaded } from "./client.ts";
import type { ViewProps } from "./place.ts";
import { Badge, Failure, Figure, Link, Listing, number, Request, Text } from "./text.tsx";

const TYPING_MS = 400;
/** Outlives a visit to another view. */
let keptText: string | undefined;

export function RulesView({ filters, status }: ViewProps & { status: LogStatus }): JSX.Element {
  const [text, setText] = useState(keptText);
  const [{ data, error, isStale }, setTrial] = useState<Loaded<Trial> & { isStale?: boolean }>({ isStale: true });
  const isLoaded = status.loading === undefined;
  keptText = text;

  function reset(): void {
    call<{ text: string }>("draft").then(
      (draft) => setText(draft.text),
      (error) => setTrial({ error }),
    );
  }

  useEffect(() => {
    if (!isLoaded) return undefined;
    if (text === undefined) return reset();
    const wanted = new AbortController();
    setTrial((last) => ({ ...last, isStale: true }));
    const timer = setTimeout(() => {
      call<Trial>(`trial?${filters}`, text, wanted.signal).then(
        (data) => setTrial({ data }),
        (error) => wanted.signal.aborted || setTrial({ error }),
      );
    }, TYPING_MS);
    return () => {
      clearTimeout(timer);
      wanted.abort();
    };
  }, [text, filters, isLoaded]);

  return (
    <div class="trial">
      <section class="card editor">
        <header>
          <h2>Candidate rules</h2>
          <span class="faint">{isStale ? "Deciding again…" : "Nothing is saved or applied."}</span>
          <button type="button" onClick={reset}>
            Reset
          </button>
        </header>
        <div class="code">
          <pre aria-hidden="true">
            {(text ?? "")
              .split("\n")
              .map((_, index) => index + 1)
              .join("\n")}
          </pre>
          <textarea
            aria-label="Candidate rules"
            spellcheck={false}
            wrap="off"
            rows={(text ?? "").split("\n").length + 1}
            value={text}
            onInput={({ currentTarget }) => setText(currentTarget.value)}
          />
        </div>
      </section>
      <div class="view" aria-busy={isStale}>
        {!status.chain?.ok && (
          <p class="notice warn">The log has not passed verification, so this may rest on altered records.</p>
        )}
        <Failure of={error} />
        {data && <Changes {...data} />}
      </div>
    </div>
  );
}

function Changes({ totals, changes, omitted }: Trial): JSX.Element {
  return (
    <>
      <section class="card figures">
        <Figure label="Would differ" tone="bad" value={number(totals.differs)} />
        <Figure label="Same" tone="good" value={number(totals.same)} />
        <Figure label="Unknown" value={number(totals.unknown)} />
        <Figure label="Not decided by rules" value={number(totals.recorded)} />
      </section>
      <Listing
        title={`What would change${omitted ? ` (${number(omitted)} more exchanges left out)` : ""}`}
        columns={["count", "agent", "was", "would be", "for example"]}
        rows={changes.map(cellsOf)}
        empty="Nothing. These rules decide every matching exchange as it was decided."
      />
    </>
  );
}

function cellsOf({ count, agent, was, now, result, hop, reason, example }: Change): (JSX.Element | string)[] {
  return [
    number(count),
    <Text of={agent} />,
    badgeOf(was),
    now ? badgeOf(now) : <Badge tone="warn" of={result === "unknown" ? "unknown" : "not followed"} />,
    <>
      <Link to={{ id: example.id }}>
        <Request {...example} />
      </Link>
      <div class="faint">
        <Text of={[hop && `On hop ${hop}.`, reason].filter(Boolean).join(" ")} />
      </div>
    </>,
  ];
}

function badgeOf({ verdict, code, credential }: Ruling): JSX.Element {
  if (verdict === "deny") return <Badge tone="bad" of={code} />;
  return <Badge tone="good" of={credential ? `allowed with ${credential}` : "allowed"} />;
}
