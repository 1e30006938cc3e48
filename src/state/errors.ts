/** The state folder cannot be used as it is. The message names the file and the way out. */
export class StateError extends Error {
  override readonly name = "StateError";
}

/** Runs `action`, and turns whatever it throws into a `StateError` that opens with `problem`. */
export function orStateError<T>(problem: string, action: () => T): T {
  try {
    return action();
  } catch (cause) {
    if (cause instanceof StateError) throw cause;
    throw new StateError(`${problem} (${(cause as Error).message})`, { cause });
  }
}

/** The shared state cannot be read or changed now, so nothing may be concluded from it. */
export class StateUnavailable extends StateError {}
