import { networkInterfaces } from "node:os";
import { Refused } from "../rules/refusal.ts";
import type { AddressPolicy, Endpoint } from "../rules/types.ts";
import { addressRefusal, parseAddress } from "./address.ts";

declare const checked: unique symbol;

/** The only thing that can be dialled. Only this file makes one. */
export type CheckedAddress = string & { readonly [checked]: true };

/** Checks every answer for a name. `policy` is absent for the upstream proxy, which the operator chose. */
export function checkAddresses(
  answers: readonly string[],
  port: number,
  policy: AddressPolicy | undefined,
  listeners: readonly Endpoint[],
): CheckedAddress[] {
  // A name with one private answer is refused whole: retrying would let its owner pick the winner.
  return answers.map((address) => {
    const reason = (policy && addressRefusal(address, policy)) ?? listenerRefusal(address, port, listeners);
    if (reason) throw addressDenied(reason);
    return parseAddress(address).toString() as CheckedAddress;
  });
}

export function addressDenied(reason: string): Refused {
  const detail =
    'The host has an address that this rule does not admit. Trying again will not help: an operator can admit it with "addresses".';
  return new Refused("address_denied", detail, reason);
}

function listenerRefusal(address: string, port: number, listeners: readonly Endpoint[]): string | undefined {
  const target = parseAddress(address);
  const isTarget = (other: string): boolean => parseAddress(other).toString() === target.toString();
  const isThisMachine = (): boolean =>
    target.range() === "loopback" ||
    Object.values(networkInterfaces()).some((list) => list?.some((entry) => isTarget(entry.address)));
  const own = listeners.some(
    (listener) =>
      listener.port === port &&
      (parseAddress(listener.host).range() === "unspecified" ? isThisMachine() : isTarget(listener.host)),
  );
  return own ? `${address} port ${port} is one of Postern's own listeners` : undefined;
}
