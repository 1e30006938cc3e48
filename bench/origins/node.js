// Origins for what nginx cannot do alone. They run in the load's process, and so share its core and its clock.
import { once } from "node:events";
import { createServer } from "node:https";
import { drain, noise } from "../load/bodies.js";

export async function listen(server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: server.address().port,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** HTTP/1.1, for requests that carry the secret. */
export function nodeOrigin(lab, handle) {
  const server = createServer({ ...lab.originTls, keepAliveTimeout: 300_000 }, (request, response) => {
    if (request.headers.authorization === lab.authorization) handle(request, response);
    else response.writeHead(401).end();
  });
  return listen(server);
}

/** `GET /N` gives N bytes, and `PUT /N` answers 200 once it has read exactly N. */
export function bulkOrigin(lab, { stallMs = 0 } = {}) {
  return nodeOrigin(lab, async (request, response) => {
    const bytes = Number(request.url.slice(1));
    if (request.method === "GET") return noise(bytes).pipe(response.writeHead(200, { "content-length": bytes }));
    const received = await drain(request, stallMs).catch(() => undefined);
    response.writeHead(received === bytes ? 200 : 400, { "content-length": 0 }).end();
  });
}
