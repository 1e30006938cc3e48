import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Page } from "../api.ts";
import type { Row } from "../detail.ts";
import { useAnswer } from "./client.ts";
import { go, type ViewProps } from "./place.ts";
import { Badge, Failure, number, Request, size, Text, when } from "./text.tsx";

const ROW_HEIGHT = 30;
/** Browsers cap an element's height, so past this a pixel of scrolling stands for more than a pixel of rows. */
const MAX_SCROLL = 8_000_000;
const COLUMNS = ["time", "agent", "session", "result", "request", "credential", "status", "sent", "received"];

/** Only the rows in sight are fetched and drawn. At its end, the table stays there as the log grows. */
export function ExchangeTable({ place, filters, version }: ViewProps): JSX.Element {
  const scroller = useRef<HTMLDivElement>(null);
  const [fitting, setFitting] = useState(20);
  const [first, setFirst] = useState<number>();
  const [cursor, setCursor] = useState<number>();
  const offset = first === undefined ? "" : `&offset=${first}`;
  const { data, error } = useAnswer<Page>(`exchanges?${filters}&limit=${fitting}${offset}`, version);
  const total = data?.total ?? 0;
  const lastFirst = Math.max(total - fitting, 0);
  const top = Math.min(first ?? lastFirst, lastFirst);
  const range = Math.min(lastFirst * ROW_HEIGHT, MAX_SCROLL);
  const rowAt = (scrollTop: number): number => (range ? Math.round((scrollTop / range) * lastFirst) : 0);
  const showFrom = (row: number): void => setFirst(row >= lastFirst ? undefined : Math.max(row, 0));
  const cursorId = data?.rows[(cursor ?? -1) - data.offset]?.exchange.id;

  useLayoutEffect(() => {
    const element = scroller.current as HTMLDivElement;
    const observer = new ResizeObserver(() =>
      setFitting(Math.max(Math.floor(element.clientHeight / ROW_HEIGHT) - 1, 1)),
    );
    observer.observe(element);
    return () => observer.disconnect();
  }, []);

  useLayoutEffect(() => {
    const element = scroller.current as HTMLDivElement;
    if (rowAt(element.scrollTop) !== top) element.scrollTop = (top / (lastFirst || 1)) * range;
  }, [top, lastFirst]);

  // An open detail pane goes along with the cursor.
  useLayoutEffect(() => {
    if (place.id && cursorId) go({ id: cursorId }, "replaceState");
  }, [cursorId]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Enter" && cursorId) go({ id: cursorId });
    const steps = {
      ArrowDown: 1,
      j: 1,
      ArrowUp: -1,
      k: -1,
      PageDown: fitting,
      PageUp: -fitting,
      Home: -total,
      End: total,
    };
    const step = steps[event.key as keyof typeof steps];
    if (!step) return;
    event.preventDefault();
    const isInSight = cursor !== undefined && cursor >= top && cursor < top + fitting;
    const from = isInSight ? cursor : step > 0 ? top - 1 : Math.min(top + fitting, total);
    const next = Math.min(Math.max(from + step, 0), total - 1);
    setCursor(next);
    showFrom(Math.min(Math.max(top, next - fitting + 1), next));
  }

  return (
    <section class="card exchanges">
      <Failure of={error} />
      <div
        class="scroller"
        ref={scroller}
        role="application"
        aria-label="Exchanges. Arrows move, Enter opens."
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the keys that move through its rows.
        tabIndex={0}
        onKeyDown={onKeyDown}
        onScroll={({ currentTarget: { scrollTop } }) => showFrom(rowAt(scrollTop))}
      >
        <div class="window">
          <Rows>
            {data?.rows.map((row, index) => (
              <ExchangeRow
                row={row}
                isCurrent={place.id ? row.exchange.id === place.id : data.offset + index === cursor}
                onPick={() => setCursor(data.offset + index)}
              />
            ))}
          </Rows>
          {data?.total === 0 && (
            <p class="empty">{filters ? "No exchange matches these filters." : "The log has no exchanges yet."}</p>
          )}
        </div>
        <div style={{ height: `${range}px` }} />
      </div>
      <footer class="faint">
        <span role="status">
          {total > 0 && `${number(top + 1)}–${number(Math.min(top + fitting, total))} of ${number(total)}`}
        </span>
        <span>
          <kbd>t</kbd> table <kbd>↑</kbd>
          <kbd>↓</kbd> move <kbd>Enter</kbd> open <kbd>End</kbd> newest <kbd>/</kbd> search
        </span>
      </footer>
    </section>
  );
}

export function Rows({ children }: { children: ComponentChildren }): JSX.Element {
  return (
    <table class="rows">
      <thead>
        <tr>
          {COLUMNS.map((name) => (
            <th class={`of-${name}`}>{name}</th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

export function ExchangeRow({
  row,
  isCurrent,
  onPick,
}: {
  row: Row;
  isCurrent: boolean;
  onPick?(): void;
}): JSX.Element {
  const { id, time, agent, client, session, method, url, hops, count, credential, status, bytesUp, bytesDown } =
    row.exchange;
  const cells = [
    when(time).slice(5),
    <Text of={agent ?? client} />,
    <Text of={session} />,
    <Result {...row} />,
    <>
      {hops.length > 0 && <Badge tone="plain" of={`+${hops.length}`} />}{" "}
      {count ? `${number(count)} refusals, counted` : <Request method={method} url={url} />}
    </>,
    <Text of={credential} />,
    <Text of={status} />,
    size(bytesUp),
    size(bytesDown),
  ];
  function onClick(): void {
    onPick?.();
    go({ id });
  }
  return (
    <tr aria-current={isCurrent} onClick={onClick}>
      {cells.map((cell, index) => (
        <td class={`of-${COLUMNS[index]}`}>{cell}</td>
      ))}
    </tr>
  );
}

export function Result({ exchange: { code, outcome }, refused }: Row): JSX.Element {
  if (refused) return <Badge tone="bad" of={code ?? "refused"} />;
  return outcome === "complete" ? <Badge tone="good" of="allowed" /> : <Badge tone="warn" of={outcome ?? "open"} />;
}
