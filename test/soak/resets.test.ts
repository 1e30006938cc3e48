import { expect } from "vitest";
import { WebSocketServer } from "ws";
import { createClient } from "../support/index.ts";
import {
  eventually,
  exchangesOf,
  figure,
  randomNumbers,
  size,
  startBusyOrigin,
  startWatched,
  times,
  trial,
} from "./trial.ts";
import { FAULTS, PROTOCOLS, startFaultyWire } from "./wire.ts";

/** More than any of the protocols takes to get a body under way. */
const PACKETS = 10;
const IMPATIENT = { handshakeTimeout: "1s", connectTimeout: "1s", responseTimeout: "1s", silenceTimeout: "1s" };

/** Origins that begin each answer and never end it. `open` holds the requests that nobody has cancelled. */
async function startEndlessOrigins() {
  const open = new Set();
  const hold = (what) => open.add(what.on("error", () => {}).on("close", () => open.delete(what)));
  const origins = {};
  for (const protocol of ["http", "https", "h2"]) {
    const answer = (req, res) => {
      hold(res);
      req.resume().on("end", () => res.write("piece"));
    };
    origins[protocol] = await startBusyOrigin(answer, { protocol });
  }
  new WebSocketServer({ server: origins.https.server }).on("connection", (socket) => {
    hold(socket);
    socket.send("piece");
  });
  return { origins, open };
}

for (const [does, fault] of Object.entries(FAULTS)) {
  trial(`holds nothing after an agent or origin ${does} at any packet of any protocol`, 10, async () => {
    const { origins, open } = await startEndlessOrigins();
    // Elsewhere the timeouts stay long, so that they cannot make up for a cancellation that was missed.
    const limits = does === "stalls" ? IMPATIENT : {};
    const proxy = await startWatched({ rules: { rules: [] } });
    const [token, atRest] = [proxy.token(), proxy.sockets()];
    const rounds = size(1, 30);
    const shares = randomNumbers(rounds * 200, 4).map((quarters) => quarters / 4);
    let cases = 0;

    async function prepare(side, { origin: kind, rule, attempt }, packet) {
      const origin = origins[kind];
      const [port, proxyIs] = side === "agent" ? [proxy.port, "server"] : [origin.port, "client"];
      const wire = await startFaultyWire(port, proxyIs, fault, packet, shares[cases++]);
      // An origin's rule either opens its tunnels or does not, so the unopened ones need a port of their own.
      const front = side === "origin" ? wire : rule && (await startPlainWire(origin.port));
      const url = origin.url.replace(/\d+$/, (front ?? origin).port);
      const entrance = { port: side === "agent" ? wire.port : proxy.port, ca: proxy.ca };
      const client = createClient(entrance, { agent: "default", token });
      const run = async () => {
        const whole = attempt(client, url, wire.strike).catch(() => false);
        return side === "agent" ? Promise.race([wire.struck, whole]) : whole;
      };
      const close = () => [client, wire, front].map((part) => part?.close());
      return { rule: origin.rule({ origin: url, ...rule }), run, close };
    }

    for (let round = 0; round < rounds; round++) {
      for (const side of ["agent", "origin"]) {
        const prepareAll = (protocol) => times(PACKETS, (packet) => prepare(side, protocol, packet));
        const all = await Promise.all(Object.values(PROTOCOLS).flatMap(prepareAll));
        expect(await proxy.reload({ admin: "127.0.0.1:0", limits, rules: all.map(({ rule }) => rule) })).toBe(true);
        expect(await Promise.all(all.map(({ run }) => run())), "a cut response seemed whole").not.toContain(true);
        await eventually(proxy.openExchanges, `exchanges left by an ${side}`).toBe(0);
        await eventually(() => open.size, `requests left at the origin by an ${side}`).toBe(0);
        // A stalled peer may keep an idle connection. Any other must be let go without its help.
        if (does === "stalls") for (const { close } of all) close();
        for (const origin of Object.values(origins)) for (const socket of origin.sockets) socket.destroy();
        if (side === "agent") await eventually(proxy.sockets, "sockets left by an agent").toBe(atRest);
        for (const { close } of all) close();
        await eventually(proxy.sockets, `sockets left by an ${side}`).toBe(atRest);
      }
    }

    expect(await proxy.kill("SIGTERM")).toBe(0);
    const protocols = new Set();
    for await (const { id, outcome, protocol } of exchangesOf(proxy)) {
      expect(outcome, `the outcome of ${id}`).toBeTruthy();
      protocols.add(protocol);
    }
    if (does !== "stalls")
      expect([...protocols]).toEqual(expect.arrayContaining(["http/1.1", "h2", "websocket", "tunnel"]));
    figure("faults", cases);
  });
}

const startPlainWire = (port) => startFaultyWire(port, "client", (socket) => socket.destroy(), Infinity, 1);
