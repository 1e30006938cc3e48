// Each server-sent event carries the time at which it was written, on the clock that its reader uses.
import { createInterface } from "node:readline";
import { streamClient } from "../load/streams.js";
import { directRoute } from "../load/tunnel.js";
import { alternate, withRoutes } from "../measure.js";
import { nodeOrigin } from "../origins/node.js";
import { delays } from "../statistics.js";

function eventOrigin(lab) {
  return nodeOrigin(lab, (_request, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    const timer = setInterval(() => response.write(`data: ${performance.now()}\n\n`), 5);
    response.on("close", () => clearInterval(timer));
  });
}

async function timeEvents(route, seconds) {
  const client = await streamClient(route);
  try {
    const response = await client.send({ path: "/", headers: route.headers });
    if (response.statusCode !== 200) throw new Error(`got ${response.statusCode}`);
    const deadline = performance.now() + seconds * 1000;
    const times = [];
    for await (const line of createInterface(response).on("error", () => {})) {
      const now = performance.now();
      if (line.startsWith("data: ")) times.push(now - Number(line.slice(6)));
      if (now > deadline) return delays(times);
    }
    throw new Error("the events ended early");
  } finally {
    client.close();
  }
}

function measure(lab, workload, names) {
  return withRoutes(lab, workload, names, async (routes) => {
    const unproxied = { ...directRoute(lab, routes[0].origin), headers: { authorization: lab.authorization } };
    const rows = await alternate(lab, [...routes, unproxied], timeEvents);
    return rows.map((row) => ({ value: row.p50Ms - rows.at(-1).p50Ms, unit: "ms added", ...row }));
  });
}

export default [{ name: "events", about: "the delay added to a server-sent event", origin: eventOrigin, measure }];
