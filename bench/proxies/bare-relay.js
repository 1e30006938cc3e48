// What node:http and undici cost by themselves: one fixed origin, and no login, rules, jar, masking or log.
import { createServer } from "node:http";
import { createSecureContext, TLSSocket } from "node:tls";
import { Pool } from "undici";

const { host, port, originTls, originCa, authorization } = JSON.parse(process.env.RELAY_SETTINGS);
const DROPPED = new Set(["authorization", "connection", "keep-alive", "transfer-encoding"]);
const secureContext = createSecureContext(originTls);
const pool = new Pool(`https://127.0.0.1:${port}`, {
  connect: { secureContext: createSecureContext({ ca: originCa }), servername: host },
  keepAliveTimeout: 60_000,
});

function passedOn(raw) {
  const headers = [];
  for (let index = 0; index < raw.length; index += 2) {
    const name = raw[index].toString("latin1");
    if (!DROPPED.has(name.toLowerCase())) headers.push(name, raw[index + 1].toString("latin1"));
  }
  return headers;
}

function relay(request, response) {
  const headers = passedOn(request.rawHeaders);
  headers.push("authorization", authorization);
  pool.dispatch(
    { method: request.method, path: request.url, headers, body: request.method === "GET" ? null : request },
    {
      onConnect() {},
      onHeaders(status, raw, resume) {
        response.writeHead(status, passedOn(raw)).on("drain", resume);
        return true;
      },
      onData: (chunk) => response.write(chunk),
      onComplete: () => response.end(),
      onError: () => response.destroy(),
    },
  );
}

const server = createServer({ keepAliveTimeout: 60_000, optimizeEmptyRequests: true }, relay);
server.on("connect", (_request, socket) => {
  socket.on("error", () => socket.destroy()).write("HTTP/1.1 200 OK\r\n\r\n");
  server.emit("connection", new TLSSocket(socket, { isServer: true, secureContext }));
});
server.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`));
