import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Held } from "../held.ts";
import type { LogStatus } from "../watch.ts";
import { AccessView } from "./access.tsx";
import { ChainBadge, ChainView } from "./chain.tsx";
import { CallError, call, logIn, usePolled } from "./client.ts";
import { DetailPane } from "./detail.tsx";
import { FilterBar } from "./filters.tsx";
import { HeldView } from "./held.tsx";
import { filtersOf, go, usePlace } from "./place.ts";
import { PlaybackView } from "./playback.tsx";
import { RulesView } from "./rules.tsx";
import { ExchangeTable } from "./table.tsx";
import { Badge, Failure, Link } from "./text.tsx";
import { TimelineChart } from "./timeline.tsx";

const VIEWS = ["traffic", "access", "playback", "rules", "chain", "held"];
const POLL_MS = 700;

function App(): JSX.Element | null {
  const { data, error } = usePolled<LogStatus>("status", POLL_MS);
  if (error instanceof CallError && error.status === 401) return <Locked />;
  const lost = error && new Error("The console does not answer. What is shown may be out of date.");
  return data ? <Console status={data} lost={lost} /> : <Failure of={lost} />;
}

function Console({ status, lost }: { status: LogStatus; lost: Error | undefined }): JSX.Element {
  const place = usePlace();
  const [pausedAt, setPausedAt] = useState<number>();
  const held = usePolled<Held>("held", POLL_MS);
  const waiting = held.data?.requests?.length ?? 0;
  const view = VIEWS.find((name) => name === place.view) ?? "traffic";
  const props = { place, filters: filtersOf(place), version: pausedAt ?? status.version };
  useEffect(() => addEventListener("keydown", onShortcut), []);

  return (
    <>
      <header class="top">
        <img src="/icon.svg" alt="" width="24" height="24" />
        <h1>Postern</h1>
        <nav>
          {VIEWS.map((name) => (
            <Link to={{ view: name, id: undefined }} current={name === view}>
              {name} {name === "held" && waiting > 0 && <Badge tone="warn" of={waiting} />}
            </Link>
          ))}
        </nav>

        <Link to={{ view: "chain" }}>
          <ChainBadge status={status} />
        </Link>
        <button
          type="button"
          class="live"
          aria-pressed={pausedAt === undefined}
          onClick={() => setPausedAt(pausedAt === undefined ? status.version : undefined)}
        >
          Follow
        </button>
        <button type="button" onClick={switchTheme}>
          Theme
        </button>
      </header>
      {status.loading !== undefined && <progress aria-label="Reading the log" value={status.loading} />}
      <Failure of={lost} />
      {view !== "chain" && view !== "held" && <FilterBar {...props} />}
      <main>
        <div class="view">
          {view === "traffic" && <TimelineChart {...props} />}
          {view === "traffic" && <ExchangeTable key={props.filters} {...props} />}
          {view === "access" && <AccessView {...props} />}
          {view === "playback" && <PlaybackView key={props.filters} {...props} />}
          {view === "rules" && <RulesView {...props} status={status} />}
          {view === "held" && <HeldView {...held} />}
          {view === "chain" && <ChainView status={status} />}
        </div>
        {place.id && <DetailPane id={place.id} version={props.version} />}
      </main>
    </>
  );
}

function Locked(): JSX.Element {
  const [isAsked, setAsked] = useState(false);
  return (
    <section class="card locked">
      <img src="/icon.svg" alt="" width="48" height="48" />
      <h1>This browser is not logged in</h1>
      <p>
        Open the link that <code>postern console</code> printed. Each link works once, within ten minutes.
      </p>
      <button type="button" class="primary" onClick={() => call("link", "").then(() => setAsked(true))}>
        Print a new link
      </button>
      <p role="status">{isAsked && "The last link in the console's terminal is ready to use."}</p>
    </section>
  );
}

function onShortcut(event: KeyboardEvent): void {
  const typing = (event.target as Element).closest<HTMLElement>("input:not([type=range]), textarea, select");
  const view = VIEWS[Number(event.key) - 1];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") typing ? typing.blur() : go({ id: undefined }, "replaceState");
  else if (typing) return;
  else if (view) go({ view, id: undefined });
  else if (event.key === "/") document.querySelector<HTMLElement>("[name=q]")?.focus();
  else if (event.key === "t") document.querySelector<HTMLElement>(".scroller")?.focus();
  else return;
  event.preventDefault();
}

function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
// A link pasted into a tab that already shows the console changes only the fragment.
addEventListener("hashchange", logIn);
await logIn();
render(<App />, document.body);
