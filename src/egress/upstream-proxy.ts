import { isIPv6, type Socket } from "node:net";
import { http } from "../http/builtin.ts";
import { Refused } from "../rules/refusal.ts";
import type { Secret } from "../secrets/secret.ts";
import { errorCode } from "./call.ts";

/** The login at the upstream proxy. */
export interface ProxyLogin {
  /** Changes with the secret, and does not reveal it. */
  readonly id: string;
  readonly authorization: Secret;
}

/**
 * Asks the upstream proxy for a tunnel. Plain HTTP goes through one too: given a URL, a proxy would look the name up
 * itself, and its own answers could not be told from the origin's.
 */
export function tunnelThrough(
  socket: Socket,
  host: string,
  port: number,
  login: ProxyLogin | undefined,
): Promise<Socket> {
  const target = `${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const headers = { host: target, ...(login && { "proxy-authorization": login.authorization.reveal() }) };
  return new Promise((resolve, reject) => {
    http
      .request({ method: "CONNECT", path: target, headers, createConnection: () => socket })
      .on("connect", ({ statusCode = 0 }, _socket, early) => {
        if (statusCode >= 200 && statusCode < 300 && early.length === 0) return resolve(socket);
        socket.destroy();
        reject(
          proxyFailed(statusCode === 407 ? "it refused the login (407)" : `it answered ${statusCode} for ${target}`),
        );
      })
      .on("error", (error) => reject(proxyFailed(errorCode(error))))
      .end();
  });
}

export function proxyFailed(cause: string): Refused {
  const detail = "The proxy that Postern goes through did not open the connection. The audit log has the reason.";
  return new Refused("upstream_proxy", detail, `upstream proxy: ${cause}`);
}
