import { useEffect, useState } from "preact/hooks";

export const FILTERS = ["q", "agent", "session", "credential", "host", "verdict", "code", "since", "until"] as const;

export type FilterName = (typeof FILTERS)[number];
/** All that the URL holds: the view, the filters, and the exchange that is open. */
export type Place = Partial<Record<FilterName | "view" | "id", string | undefined>>;

export interface ViewProps {
  readonly place: Place;
  /** The filters, as a query string. */
  readonly filters: string;
  /** Changes when the log has grown. */
  readonly version: number;
}

function currentPlace(): Place {
  return Object.fromEntries(new URLSearchParams(location.search));
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => addEventListener("popstate", () => setPlace(currentPlace())), []);
  return place;
}

function queryOf(entries: [string, string | undefined][]): string {
  return new URLSearchParams(entries.filter((entry): entry is [string, string] => Boolean(entry[1]))).toString();
}

export function filtersOf(place: Place): string {
  return queryOf(FILTERS.map((name) => [name, place[name]]));
}

export function linkTo(changes: Place): string {
  return `/?${queryOf(Object.entries({ ...currentPlace(), ...changes }))}`;
}

export function go(changes: Place, how: "pushState" | "replaceState" = "pushState"): void {
  history[how](null, "", linkTo(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}
