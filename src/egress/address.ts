import ipaddr from "ipaddr.js";
import type { AddressPolicy, AddressRange } from "../rules/types.ts";

type Address = ipaddr.IPv4 | ipaddr.IPv6;

const ranges = (...cidrs: string[]): AddressRange[] => cidrs.map((cidr) => ipaddr.parseCIDR(cidr));

/** Not the address of one host. Dialling an unspecified address reaches this machine. */
const NEVER = ranges("0.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "::/128", "ff00::/8");

/** Where clouds hand out their own credentials. A wide range in `addresses` must not take them in by accident. */
const EXACT_ONLY = ranges(
  "169.254.0.0/16", // link-local, with most clouds' metadata
  "fe80::/10",
  "100.100.100.200/32", // Alibaba
  "168.63.129.16/32", // Azure
  "192.0.0.192/32", // Oracle
  "fd00:c1::a9fe:a9fe/128",
  "fd00:ec2::/32", // AWS
  "fd20:ce::254/128", // Google
);

const GLOBAL_UNICAST = ranges("2000::/3");
const NAT64 = ranges("64:ff9b::/96");
const LOCAL_NAT64 = ranges("64:ff9b:1::/48");

/** Why `policy` does not admit `address`, or nothing if it does. It is pure. */
export function addressRefusal(address: string, policy: AddressPolicy): string | undefined {
  if (address.includes("%") || !ipaddr.isValid(address)) return `${address} is not a plain IP address`;
  const parsed = parseAddress(address);
  const inner = embeddedIpv4(parsed);
  const named = (range: AddressRange): boolean => within(parsed, [range]);
  if ([parsed, ...inner].some((part) => within(part, NEVER))) return `${address} is not the address of one host`;
  if ([parsed, ...inner].some((part) => within(part, EXACT_ONLY))) {
    const exact = policy.ranges.some((range) => named(range) && range[1] === parsed.toByteArray().length * 8);
    return exact ? undefined : `${address} is link-local or a cloud's metadata, and addresses does not name it exactly`;
  }
  if (policy.ranges.some(named)) return undefined;
  if (policy.confined) return `${address} is outside the addresses that this plain HTTP credential is confined to`;
  const translated = inner.length > 0 && !within(parsed, LOCAL_NAT64);
  const admitted = translated ? inner.every(isPublic) : isPublic(parsed);
  return admitted ? undefined : `${address} is not a public address, and addresses does not admit it`;
}

/** An IPv4-mapped address is the IPv4 address. */
export function parseAddress(address: string): Address {
  // ipaddr.js reads `::1.2.3.4` as mapped, which it is not. `URL` turns the dotted part into hex.
  return ipaddr.process(address.includes(":") ? new URL(`http://[${address}]`).hostname.slice(1, -1) : address);
}

function isPublic(address: Address): boolean {
  return address.range() === "unicast" && (address.kind() === "ipv4" || within(address, GLOBAL_UNICAST));
}

function within(address: Address, candidates: readonly AddressRange[]): boolean {
  return candidates.some(([network, bits]) => network.kind() === address.kind() && address.match(network, bits));
}

/** The IPv4 addresses that a packet to a NAT64, 6to4 or Teredo address ends up at. */
function embeddedIpv4(address: Address): ipaddr.IPv4[] {
  const bytes = address.toByteArray();
  const at = (offset: number, flip = 0): ipaddr.IPv4 =>
    new ipaddr.IPv4(bytes.slice(offset, offset + 4).map((byte) => byte ^ flip));
  if (within(address, NAT64) || within(address, LOCAL_NAT64)) return [at(12)];
  if (address.range() === "6to4") return [at(2)];
  return address.range() === "teredo" ? [at(4), at(12, 0xff)] : [];
}
