// Requests with large or endless bodies, on one kept tunnel.
import { once } from "node:events";
import http from "node:http";
import { drain, noise } from "./bodies.js";
import { authorityOf, openTunnel, PLACEHOLDER } from "./tunnel.js";

export async function streamClient(route) {
  const socket = await openTunnel(route);
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  agent.createConnection = (_options, done) => done(socket.destroyed ? new Error("the tunnel closed") : null, socket);

  /** Gives the response once its head has come. */
  async function send({ method = "GET", path, headers, body }) {
    const fields = { host: authorityOf(route), authorization: PLACEHOLDER, ...headers };
    const request = http.request({ agent, method, path, headers: fields });
    if (body) body.pipe(request);
    else request.end();
    const [response] = await once(request, "response");
    // From here on, the response reports a failure.
    request.on("error", () => {});
    return response.on("error", () => {});
  }

  async function exchange(request, bytes, stallMs) {
    const response = await send(request);
    const received = await drain(response, stallMs);
    if (response.statusCode === 200 && received === bytes) return;
    throw new Error(`got ${response.statusCode} with ${received} bytes, not 200 with ${bytes}`);
  }

  return {
    send,
    download: (path, bytes, { headers, stallMs } = {}) => exchange({ path, headers }, bytes, stallMs),
    upload: (bytes) =>
      exchange({ method: "PUT", path: `/${bytes}`, headers: { "content-length": bytes }, body: noise(bytes) }, 0),
    close: () => socket.destroy(),
  };
}

/** The clients of a workload that repeats `transfer(client)` on one tunnel. */
export const repeating = (transfer) => async (route) => {
  const client = await streamClient(route);
  return [{ request: () => transfer(client), close: client.close }];
};
