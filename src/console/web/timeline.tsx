import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Timeline, Traffic } from "../figures.ts";
import { useAnswer } from "./client.ts";
import { go, type ViewProps } from "./place.ts";
import { Figure, number, size, when } from "./text.tsx";

const MAX_TICKS = 8;
const TICK_GAPS = [1, 2, 6, 12, 15, 30];
const DAY = 86_400_000;

export function TimelineChart({ filters, version }: ViewProps): JSX.Element | null {
  const { data } = useAnswer<Timeline>(`timeline?${filters}`, version);
  const [pointed, setPointed] = useState<number>();
  const [anchor, setAnchor] = useState<number>();
  if (!data) return null;
  const { bars, start, step, total } = data;
  const timeAt = (index: number): number => start + index * step;
  const tallest = Math.max(1, ...bars.map(({ allowed, refused }) => allowed + refused));
  // A single refusal among thousands must still be seen.
  const height = (count: number): string => (count > 0 ? `max(2px, ${(100 * count) / tallest}%)` : "0");
  const [from = -1, to = -1] = pointed === undefined ? [] : [pointed, anchor ?? pointed].sort((a, b) => a - b);
  const bar = bars[pointed ?? -1];

  function leave(): void {
    setPointed(undefined);
    setAnchor(undefined);
  }

  function zoom(): void {
    if (bar) go({ since: new Date(timeAt(from)).toISOString(), until: new Date(timeAt(to + 1)).toISOString() });
    leave();
  }

  function onKeyDown({ key, shiftKey }: KeyboardEvent): void {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (key === "Enter") zoom();
    if (!move) return;
    setAnchor(shiftKey ? (anchor ?? pointed) : undefined);
    setPointed(Math.min(Math.max((pointed ?? bars.length) + move, 0), bars.length - 1));
  }

  const caption = bar
    ? `${when(timeAt(pointed ?? 0))}: ${number(bar.allowed)} allowed, ${number(bar.refused)} refused`
    : `Tallest bar: ${number(tallest)} in ${step < 60_000 ? `${step / 1000} s` : `${number(step / 60_000)} min`}. Drag to zoom.`;
  const every = TICK_GAPS.find((gap) => gap * MAX_TICKS >= bars.length) ?? 1;
  const label = (index: number): string =>
    when(timeAt(index)).slice(bars.length * step > DAY ? 5 : 11, step < 60_000 ? 19 : 16);

  return (
    <section class="card timeline">
      <div class="figures">
        <Totals of={total} />
        <span class="caption faint">{bars.length > 0 && caption}</span>
      </div>
      <div
        class="bars"
        role="slider"
        tabIndex={0}
        aria-label="Timeline. Arrows choose, Shift extends, Enter zooms."
        aria-valuenow={pointed ?? 0}
        aria-valuetext={caption}
        onKeyDown={onKeyDown}
        onBlur={leave}
        onPointerLeave={leave}
        onPointerDown={() => setAnchor(pointed)}
        onPointerUp={zoom}
      >
        {bars.map(({ allowed, refused }, index) => (
          <div class={index >= from && index <= to ? "bar chosen" : "bar"} onPointerEnter={() => setPointed(index)}>
            <i class="bad" style={{ height: height(refused) }} />
            <i class="good" style={{ height: height(allowed) }} />
            {(timeAt(index) / step) % every === 0 && index < bars.length * 0.92 && <time>{label(index)}</time>}
          </div>
        ))}
      </div>
    </section>
  );
}

export function Totals({ of }: { of: Traffic }): JSX.Element {
  return (
    <>
      <Figure label="Allowed" tone="good" value={number(of.allowed)} />
      <Figure label="Refused" tone="bad" value={number(of.refused)} />
      <Figure label="Sent" value={size(of.bytesUp)} />
      <Figure label="Received" value={size(of.bytesDown)} />
    </>
  );
}
