import type { Recorded } from "./exchange.ts";

/** One session's labels, as other rules would have left them. Exchanges come in the order in which they began. */
export interface LabelHistory {
  /** Added by the other rules, or before the log starts. */
  readonly held: Set<string>;
  /** Would have been added by an exchange whose verdict is unknown. */
  readonly doubtful: Set<string>;
  /** What the session really gained, and the time by which it surely had. */
  readonly gained: Map<string, number>;
}

export function newHistory(): LabelHistory {
  return { held: new Set(), doubtful: new Set(), gained: new Map() };
}

/** The labels to decide with at `time`. `recorded` is what the session really had then, if the log says. */
export function labelsAt(history: LabelHistory, recorded: readonly string[] | undefined, time: number): string[] {
  const { held, doubtful, gained } = history;
  if (!recorded) return [...held];
  for (const label of recorded) {
    if (!gained.has(label)) held.add(label);
    gained.set(label, Math.min(time, gained.get(label) ?? time));
  }
  // Gained and yet absent: an operator cleared it, or the answer that brings it was still on its way.
  const absent = [...gained].filter(([label]) => !recorded.includes(label));
  for (const [label, since] of absent) {
    if (since <= time) for (const labels of [held, doubtful, gained]) labels.delete(label);
  }
  return [...held].filter((label) => !absent.some(([other]) => other === label));
}

export function noteGains({ gained }: LabelHistory, { intent, outcome }: Recorded): void {
  const end = intent.time + (outcome?.durationMs ?? 0);
  for (const label of outcome?.labelsAdded ?? []) gained.set(label, Math.min(end, gained.get(label) ?? end));
}
