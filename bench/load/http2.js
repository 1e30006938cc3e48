import http2 from "node:http2";
import { authorityOf, openTunnel, PLACEHOLDER } from "./tunnel.js";

/** `count` clients on one HTTP/2 session. Each expects a 200 with a body of `bytes`, and `grpcStatus` in trailers. */
export async function streamsOnOneSession(route, count, { headers, body, bytes, grpcStatus }) {
  const socket = await openTunnel(route, { protocol: "h2" });
  if (socket.alpnProtocol !== "h2") throw new Error("the proxy did not agree to HTTP/2");
  const session = http2.connect(`https://${authorityOf(route)}`, { createConnection: () => socket });
  // Its streams fail with it, and report that.
  session.on("error", () => {});
  const fields = { "user-agent": "postern-bench", authorization: PLACEHOLDER, ...headers };

  const request = () =>
    new Promise((resolve, reject) => {
      const got = { bytes: 0 };
      const stream = session.request(fields, { endStream: !body });
      stream.on("response", (head) => (got.status = head[":status"]));
      stream.on("data", (chunk) => (got.bytes += chunk.length));
      stream.on("trailers", (trailers) => (got.grpcStatus = trailers["grpc-status"]));
      stream.on("error", reject).on("close", () => {
        if (got.status === 200 && got.bytes === bytes && got.grpcStatus === grpcStatus) resolve();
        else reject(new Error(`got ${JSON.stringify(got)}`));
      });
      if (body) stream.end(body);
    });
  return Array(count).fill({ request, close: () => session.destroy() });
}
