import type { Caller } from "../agents/logins.ts";
import type { Generation } from "../credentials/generation.ts";
import type { OwnCall, OwnRequest, OwnResponse } from "../credentials/scheme.ts";
import { addressDenied } from "../egress/checked.ts";
import { Cancellation } from "../http/cancellation.ts";
import { bodyOf } from "../http/channel.ts";
import { readWhole } from "../http/pieces.ts";
import { Refused } from "../rules/refusal.ts";
import { parseTarget, type Target } from "../rules/target.ts";
import type { AddressPolicy } from "../rules/types.ts";
import type { Gateway, Setup } from "./gateway.ts";
import { Journal } from "./journal.ts";
import { routeTo } from "./route.ts";

const TIMEOUT_MS = 30_000;
const LARGEST_ANSWER = 1024 * 1024;
const FINISHED = new Error("the call has ended");

let underWay = 0;

/** On whose account Postern makes a call of its own. */
export interface Cause {
  /** The id of the exchange, or the name of the command, that needs it. */
  readonly parent: string;
  readonly caller?: Caller | undefined;
  readonly credential?: string | undefined;
  readonly generation?: Pick<Generation, "id" | "certificate"> | undefined;
}

/**
 * Postern's own calls are exchanges too: recorded first, then checked and pinned by egress. Many requests may wait
 * for one, so it goes on when the agent that caused it leaves.
 */
export function ownCalls(gateway: Pick<Gateway, "log" | "redactor" | "pools">, setup: Setup, cause: Cause): OwnCall {
  return async (request): Promise<OwnResponse> => {
    const { method, url, headers } = request;
    const { parent, caller, credential, generation } = cause;
    const journal = new Journal(gateway, setup, { caller, client: undefined, method, url, headers, parent });
    const cancellation = new Cancellation();
    const late = (): void =>
      cancellation.cancel(new Refused("upstream_timeout", "A call of Postern's own took too long."));
    const timer = setTimeout(late, TIMEOUT_MS);
    underWay++;
    try {
      const target = parseTarget(url);
      if (!target || !/^[!-~]+$/.test(target.path))
        throw new Refused("upstream_failed", "Postern was told to call something that is not a URL.");
      const addresses = policyFor(request, target);
      await journal.beginOwn(credential);
      const call = journal.call();
      // Plain HTTP stays on this machine: an upstream proxy would read the secret, and has another loopback.
      const network = addresses.confined ? { ...setup.network, proxy: undefined } : setup.network;
      const route = await routeTo(
        { ...setup, network },
        caller?.agent ?? "",
        target.origin,
        addresses,
        generation?.certificate,
        call,
      );
      const pool = gateway.pools.of(`own:${generation?.id}`, route);
      call.pool = pool.id;
      const body = request.body && bodyOf(request.body);
      const upstream = {
        method,
        path: target.path,
        headers,
        sensitive: ["authorization"],
        body,
        length: request.body?.length,
      };
      // On a new connection: a call that spends a one-time token cannot be repeated after a stale one.
      const response = await pool.send(
        route,
        { ...upstream, wire: "http/1.1", alone: false },
        true,
        call,
        cancellation,
      );
      call.status = response.status;
      const answer = response.body ? await readWhole(response.body, LARGEST_ANSWER) : Buffer.alloc(0);
      if (!answer) throw new Refused("upstream_failed", "The answer to a call of Postern's own is over 1 MiB.");
      Object.assign(journal, { status: response.status, bytesDown: answer.length }).end("complete");
      return { status: response.status, headers: response.headers, body: answer };
    } catch (error) {
      const refusal =
        error instanceof Refused ? error : new Refused("upstream_failed", "A call of Postern's own failed.");
      journal.refuse(refusal);
      throw refusal;
    } finally {
      underWay--;
      clearTimeout(timer);
      cancellation.cancel(FINISHED);
    }
  };
}

/** A process must not stop while there is one: its answer may hold the only copy of a rotated refresh token. */
export function ownCallsUnderWay(): number {
  return underWay;
}

/** Such a call carries a secret, so it goes in plain text only to a loopback address that the operator named. */
function policyFor({ addresses }: OwnRequest, { origin }: Target): AddressPolicy {
  if (origin.scheme === "https") return { ranges: addresses, confined: false };
  const ranges = addresses.filter(
    ([network, bits]) => network.range() === "loopback" && bits >= (network.kind() === "ipv4" ? 8 : 128),
  );
  if (ranges.length === 0) throw addressDenied(`${origin.text} is plain HTTP, and addresses names no loopback address`);
  return { ranges, confined: true };
}
