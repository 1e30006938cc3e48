import type { Duplex } from "node:stream";
import type { Cancellation } from "../http/cancellation.ts";
import { bodyFrom } from "../http/channel.ts";
import type { Body } from "../http/message.ts";
import { pump } from "../http/pieces.ts";
import { originFailed } from "./call.ts";

/** Once a connection carries a WebSocket or a tunnel: sends it the agent's bytes, and gives the origin's. */
export function relayBothWays(origin: Duplex, fromAgent: Body | undefined, cancellation: Cancellation): Body {
  const fromOrigin = bodyFrom(origin, () => originFailed(origin.errored ?? { code: "ECONNRESET" }));
  const abort = (reason: Error): void => {
    fromOrigin.fail(reason);
    origin.destroy();
  };
  origin.on("error", () => {});
  cancellation.onCancel(abort);
  if (fromAgent) pump(fromAgent, origin, cancellation).then((last) => origin.end(last), abort);
  return fromOrigin;
}
