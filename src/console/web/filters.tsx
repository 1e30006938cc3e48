import type { JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { escapeControls } from "../../audit/text.ts";
import type { Suggestions } from "../figures.ts";
import { useAnswer } from "./client.ts";
import { FILTERS, type FilterName, go, type ViewProps } from "./place.ts";

const HINTS: Partial<Record<FilterName, string>> = { q: "URL, method or id", since: "2h, 14:05…", until: "now" };

export function FilterBar({ place, filters }: ViewProps): JSX.Element {
  const [visits, setVisits] = useState(0);
  const { data } = useAnswer<Suggestions>("suggestions", visits);
  const offered: Partial<Record<FilterName, string[]>> = { ...data, verdict: ["allow", "deny"] };
  const clear = (): void => go(Object.fromEntries(FILTERS.map((name) => [name, undefined])));
  return (
    <search class="filters" onFocusIn={() => setVisits(visits + 1)}>
      {FILTERS.map((name) => (
        <Field name={name} value={place[name] ?? ""} offered={offered[name] ?? []} />
      ))}
      <button type="button" disabled={!filters} onClick={clear}>
        Clear
      </button>
    </search>
  );
}

function Field({ name, value, offered }: { name: FilterName; value: string; offered: string[] }): JSX.Element {
  const [typed, setTyped] = useState(value);
  useLayoutEffect(() => setTyped(value), [value]);

  function onInput({ currentTarget: { value: text } }: { currentTarget: HTMLInputElement }): void {
    setTyped(text);
    // Half a name or a time matches nothing, so those wait for Enter.
    if (name === "q") go({ q: text }, value ? "replaceState" : "pushState");
    else if (text === "" || offered.includes(text)) go({ [name]: text });
  }

  return (
    <label class={value ? "set" : ""}>
      <span>{name === "q" ? "search" : name}</span>
      <input
        name={name}
        value={typed}
        placeholder={HINTS[name] ?? "any"}
        list={`offered-${name}`}
        autocomplete="off"
        spellcheck={false}
        onInput={onInput}
        onChange={({ currentTarget }) => currentTarget.value !== value && go({ [name]: currentTarget.value.trim() })}
      />
      <datalist id={`offered-${name}`}>
        {offered.map((option) => (
          <option value={option}>{escapeControls(option)}</option>
        ))}
      </datalist>
    </label>
  );
}
