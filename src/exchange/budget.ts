import { Refused } from "../rules/refusal.ts";
import type { Limits } from "../rules/types.ts";

/** Counts the bytes of bodies that are held in memory. */
export class Budget {
  readonly #byAgent = new Map<string, number>();
  #total = 0;

  /** Takes `bytes` if the agent and the process both have room for them. */
  take(agent: string, bytes: number, limits: Limits): boolean {
    const held = (this.#byAgent.get(agent) ?? 0) + bytes;
    if (held > limits.agentMemory || this.#total + bytes > limits.processMemory) return false;
    this.#byAgent.set(agent, held);
    this.#total += bytes;
    return true;
  }

  giveBack(agent: string, bytes: number): void {
    this.#byAgent.set(agent, (this.#byAgent.get(agent) ?? 0) - bytes);
    this.#total -= bytes;
  }
}

export function outOfMemory(): Refused {
  return new Refused("overloaded", "Too many bodies are being held in memory. Wait for other requests to finish.");
}
