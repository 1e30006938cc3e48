import { createSocket } from "node:dgram";
import { once } from "node:events";
import { isIPv6 } from "node:net";
import packet from "dns-packet";
import { cleanUp } from "./scratch.ts";

const NXDOMAIN = 3;

/**
 * A DNS server. `answers` maps a name to its addresses, or to a function of how often that record type was asked for
 * before; `null` is no reply at all, and any other name is NXDOMAIN. `answers` may be changed later.
 */
export async function startDns(answers = {}, { ttl = 0, port = 0 } = {}) {
  const queries = [];
  const socket = createSocket("udp4", (message, peer) => {
    const { id, questions } = packet.decode(message);
    const { type } = questions[0];
    const name = questions[0].name.toLowerCase();
    const earlier = queries.filter((query) => query.name === name && query.type === type).length;
    queries.push({ name, type });
    const found = typeof answers[name] === "function" ? answers[name](earlier) : answers[name];
    if (found === null) return;
    const records = [found ?? []]
      .flat()
      .filter((address) => type === (isIPv6(address) ? "AAAA" : "A"))
      .map((data) => ({ name: questions[0].name, type, ttl, data }));
    const flags = packet.RECURSION_AVAILABLE | (found ? 0 : NXDOMAIN);
    socket.send(packet.encode({ id, type: "response", flags, questions, answers: records }), peer.port, peer.address);
  });
  await once(socket.bind(port, "127.0.0.1"), "listening");
  cleanUp(() => socket.close());
  return { server: `127.0.0.1:${socket.address().port}`, answers, queries };
}
