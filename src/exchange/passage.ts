import type { Cancellation } from "../http/cancellation.ts";
import type { Body } from "../http/message.ts";
import type { Guards } from "../rules/types.ts";
import type { Gateway, Setup } from "./gateway.ts";
import type { Journal } from "./journal.ts";
import type { AgentRequest } from "./request.ts";

/** What all the steps and hops of one exchange share. */
export interface Passage {
  readonly gateway: Gateway;
  readonly request: AgentRequest;
  readonly journal: Journal;
  readonly cancellation: Cancellation;
  /** No other exchange was open when it came, so it has none to take its steps with. */
  readonly alone: boolean;
  /** A reload does not change it. Only a request that has waited for approval is decided afresh. */
  setup: Setup;
  /** The shared state could not be reached, so whatever needs it must be refused with this. */
  stale?: unknown;
  /** The origin's body, once it is being relayed. */
  download?: Body | undefined;
  /** Those of the hop under way. */
  guards: Guards | undefined;
}
