import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Page } from "../api.ts";
import type { Access, Suggestions } from "../figures.ts";
import { useAnswer } from "./client.ts";
import { Flow } from "./flow.tsx";
import { go, type ViewProps } from "./place.ts";
import { ExchangeRow, Rows } from "./table.tsx";
import { Failure, Link, Listing, number, Text, when } from "./text.tsx";
import { Totals } from "./timeline.tsx";

const TRAIL = 8;
const SPEEDS = [1, 4, 16, 64];
/** A long silence is skipped, and a burst slowed enough to be seen. */
const PAUSE_MS = { least: 40, most: 1500 };

export function PlaybackView(props: ViewProps): JSX.Element {
  return props.place.session ? <Player {...props} /> : <SessionList version={props.version} />;
}

function SessionList({ version }: { version: number }): JSX.Element {
  const { data } = useAnswer<Suggestions>("suggestions", version);
  const rows = data?.session.map((session) => [
    <Link to={{ session }}>
      <Text of={session} />
    </Link>,
  ]);
  return (
    <Listing
      title="Choose a session to play back"
      columns={["newest first"]}
      rows={rows ?? []}
      empty="The log has no sessions yet."
    />
  );
}

function Player({ filters, version }: ViewProps): JSX.Element {
  const [position, setPosition] = useState(0);
  const [isPlaying, setPlaying] = useState(false);
  const [speed, setSpeed] = useState(4);
  const offset = Math.max(position + 1 - TRAIL, 0);
  // One row past the position tells how long to wait for it.
  const { data: page, error } = useAnswer<Page>(`exchanges?${filters}&offset=${offset}&limit=${TRAIL + 1}`, version);
  const { data: soFar } = useAnswer<Access>(`access?${filters}&limit=${position + 1}`, version);
  const { data: refusals } = useAnswer<number[]>(`refusals?${filters}`, version);
  const played = page?.rows.slice(0, Math.min(position + 1 - page.offset, TRAIL)) ?? [];
  const [current, next] = [0, 1].map((ahead) => page?.rows[position + ahead - page.offset]?.exchange);
  const total = page?.total ?? 0;

  useEffect(() => {
    if (position >= total - 1) setPlaying(false);
    if (!isPlaying || !current || !next) return undefined;
    const gap = (Date.parse(next.time) - Date.parse(current.time)) / speed;
    const timer = setTimeout(() => setPosition(position + 1), Math.min(Math.max(gap, PAUSE_MS.least), PAUSE_MS.most));
    return () => clearTimeout(timer);
  }, [isPlaying, position, next?.id, speed]);

  function toggle(): void {
    if (position >= total - 1) setPosition(0);
    setPlaying(!isPlaying);
  }

  function onKeyDown({ key }: KeyboardEvent): void {
    if (key === " ") toggle();
    if (key === "Enter") go({ id: current?.id });
  }

  if (total === 0) return page ? <p class="empty">No exchange matches these filters.</p> : <Failure of={error} />;
  return (
    <>
      <section class="card">
        <div class="figures">
          {soFar && <Totals of={soFar.total} />}
          <span class="caption faint" role="status">
            {number(position + 1)} of {number(total)} · {current && when(current.time)}
          </span>
        </div>
        <div class="player">
          <button type="button" class="primary" onClick={toggle}>
            {isPlaying ? "Pause" : "Play"}
          </button>
          <div class="track">
            <div class="marks bad">
              {refusals?.map((row) => (
                <i style={{ left: `${(100 * row) / (total - 1 || 1)}%` }} />
              ))}
            </div>
            <input
              type="range"
              aria-label="Position in the session"
              max={total - 1}
              value={position}
              onInput={({ currentTarget }) => setPosition(currentTarget.valueAsNumber)}
              onKeyDown={onKeyDown}
            />
          </div>
          <select
            aria-label="Speed"
            value={speed}
            onChange={({ currentTarget }) => setSpeed(Number(currentTarget.value))}
          >
            {SPEEDS.map((factor) => (
              <option value={factor}>{factor}×</option>
            ))}
          </select>
        </div>
      </section>
      <section class="card trail">
        <Rows>
          {played.map((row) => (
            <ExchangeRow row={row} isCurrent={row.exchange === current} />
          ))}
        </Rows>
      </section>
      <Flow uses={soFar?.uses ?? []} />
    </>
  );
}
