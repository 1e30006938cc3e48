import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Use } from "../figures.ts";
import { number, Text } from "./text.tsx";

const MAX_PATHS = 18;
const NODE_HEIGHT = 32;
const STAGES = [
  ["agent", "not logged in"],
  ["credential", "no credential"],
  ["origin", "no origin"],
] as const;

/** A line for each use, from its agent through its credential to its origin. */
export function Flow({ uses }: { uses: readonly Use[] }): JSX.Element | null {
  const [pointed, setPointed] = useState<readonly Use[]>();
  const shown = uses.slice(0, MAX_PATHS);
  if (shown.length === 0) return null;
  const names = STAGES.map(([key]) => [...new Set(shown.map((use) => use[key]))]);
  const most = Math.max(...shown.map(({ allowed, refused }) => allowed + refused));
  const height = `${Math.max(...names.map(({ length }) => length)) * NODE_HEIGHT}px`;

  function line(use: Use, stage: number): JSX.Element {
    const [from, to] = STAGES.map(([key], index) => {
      const column = names[index] ?? [];
      return (100 * (column.indexOf(use[key]) + 0.5)) / column.length;
    }).slice(stage);
    return (
      <path
        class={`${use.allowed > 0 ? "good" : "bad"} ${pointed && !pointed.includes(use) ? "dim" : ""}`}
        d={`M0 ${from} C50 ${from} 50 ${to} 100 ${to}`}
        stroke-width={1.5 + 10 * Math.sqrt((use.allowed + use.refused) / most)}
      />
    );
  }

  return (
    <section class="card">
      <h2>
        Agent → credential → origin{" "}
        {uses.length > MAX_PATHS && (
          <span class="faint">
            ({MAX_PATHS} of {number(uses.length)})
          </span>
        )}
      </h2>
      <div class="flow" style={{ height }}>
        {STAGES.map(([key, absent], stage) => (
          <>
            {stage > 0 && (
              <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
                {shown.map((use) => line(use, stage - 1))}
              </svg>
            )}
            <ul>
              {names[stage]?.map((name) => (
                <li
                  class={name === undefined ? "faint" : ""}
                  onPointerEnter={() => setPointed(shown.filter((use) => use[key] === name))}
                  onPointerLeave={() => setPointed(undefined)}
                >
                  <Text of={name?.replace("https://", "") ?? absent} />
                </li>
              ))}
            </ul>
          </>
        ))}
      </div>
    </section>
  );
}
