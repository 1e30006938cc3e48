// Small requests, prewritten and sent on the bare socket, so that the load costs less than the proxy does.
import { HOST } from "../lab.js";
import { SMALL } from "../origins/nginx.js";
import { authorityOf, openTunnel, PLACEHOLDER } from "./tunnel.js";

/** One tunnel that repeats one request. Anything but a 200 with a body of `bytes` fails it. */
export async function smallClient(route, options = {}) {
  const { host = HOST, method = "GET", path = SMALL.path, bytes = SMALL.bytes, headers = {}, body } = options;
  const fields = {
    Host: authorityOf(route, host),
    "User-Agent": "postern-bench",
    Accept: "*/*",
    Authorization: PLACEHOLDER,
    ...(body && { "Content-Length": Buffer.byteLength(body) }),
    ...headers,
  };
  const lines = Object.entries(fields).map(([name, value]) => `${name}: ${value}\r\n`);
  const message = Buffer.from(`${method} ${path} HTTP/1.1\r\n${lines.join("")}\r\n${body ?? ""}`);
  const socket = await openTunnel(route, { host });
  const expected = new RegExp(`^HTTP/1.1 200 .*\r\ncontent-length: ${bytes}\r\n`, "is");
  let waiting;
  let head = "";
  let left = 0;

  socket.on("close", () => waiting?.reject(new Error("the tunnel closed during a request")));
  socket.on("data", (chunk) => {
    if (left > 0) left -= chunk.length;
    else {
      head += chunk.toString("latin1");
      const end = head.indexOf("\r\n\r\n");
      if (end < 0) return;
      if (!expected.test(head.slice(0, end + 2))) return waiting.reject(new Error(`got ${head.slice(0, 600)}`));
      left = end + 4 + bytes - head.length;
      head = "";
    }
    if (left === 0) waiting.resolve();
  });

  return {
    request: () =>
      new Promise((resolve, reject) => {
        waiting = { resolve, reject };
        if (socket.writable) socket.write(message);
        else reject(new Error("the tunnel was not kept open"));
      }),
    close: () => socket.destroy(),
  };
}
