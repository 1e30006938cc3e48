import type { Caller } from "../agents/logins.ts";
import type { Cancellation } from "../http/cancellation.ts";
import type { Body, Headers, Response, Wire } from "../http/message.ts";
import type { Target } from "../rules/target.ts";
import type { Problem } from "./problem.ts";

/** A request from an agent that has logged in, with its one authority settled, whatever protocol brought it. */
export interface AgentRequest {
  readonly caller: Caller;
  /** The agent's IP address. */
  readonly client: string;
  readonly wire: Wire;
  readonly method: string;
  readonly target: Target;
  readonly headers: Headers;
  /** For a WebSocket or a tunnel, all that the agent sends once it is open. */
  readonly body: Body | undefined;
  /** The declared `Content-Length`. */
  readonly length: number | undefined;
}

/** The way back to the agent. */
export interface Reply {
  /** Fired by the listener when the agent leaves. */
  readonly cancellation: Cancellation;
  /** Whether a head has gone out, so that it is too late for a refusal. */
  readonly started: boolean;
  /** Resolves once the whole response has been handed over, at the agent's pace. No promise: it has been. */
  send(response: Response): Promise<void> | undefined;
  refuse(problem: Problem): void;
  /** Breaks off, in a way that the agent cannot take for a clean end. */
  cut(): void;
}

/** The reason for a cancellation when the agent has gone. */
export const AGENT_LEFT: Error = new Error("the agent left");
