import ipaddr from "ipaddr.js";
import { expect, it } from "vitest";
import { addressRefusal } from "../../src/egress/address.ts";

const admits = (address, ...cidrs) =>
  addressRefusal(address, { ranges: cidrs.map((cidr) => ipaddr.parseCIDR(cidr)), confined: false }) === undefined;

// What IANA's special-purpose registries do not call globally reachable, and multicast.
const SPECIAL = `0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
  192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4 240.0.0.0/4 ::/128 ::1/128
  ::ffff:0:0/96 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001:2::/48 2001:10::/28 2001:db8::/32 3fff::/20
  5f00::/16 fc00::/7 fe80::/10 ff00::/8`.split(/\s+/);

it.each(SPECIAL)("refuses both ends of %s", (cidr) => {
  const family = cidr.includes(":") ? ipaddr.IPv6 : ipaddr.IPv4;
  const ends = [family.networkAddressFromCIDR(cidr), family.broadcastAddressFromCIDR(cidr)];
  expect(ends.filter((end) => admits(end.toString()))).toEqual([]);
});

it.each(["::ffff:", "64:ff9b::"])("judges the IPv4 address inside %s", (prefix) => {
  expect([admits(`${prefix}8.8.8.8`), admits(`${prefix}10.0.0.1`)]).toEqual([true, false]);
});

it.each(["169.254.169.254", "100.100.100.200", "168.63.129.16"])("admits metadata at %s only exactly", (address) => {
  expect([admits(address, "0.0.0.0/0"), admits(address, `${address}/32`)]).toEqual([false, true]);
});
