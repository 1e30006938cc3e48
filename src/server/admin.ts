import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { AggregatorRegistry, prometheusContentType } from "prom-client";
import { http } from "../http/builtin.ts";
import { withoutQuery } from "../http/message.ts";
import type { Endpoint } from "../rules/types.ts";
import type { Service } from "./service.ts";

const TEXT = "text/plain; charset=utf-8";
const PATIENCE_MS = 10_000;

type Answer = readonly [status: number, body: string, type?: string];

/** Serves probes and metrics. It changes nothing, so it has no login. `service` gives nothing until there is one. */
export async function startAdmin(at: Endpoint, service: () => Service | undefined): Promise<Endpoint> {
  async function answer(method: string | undefined, path: string): Promise<Answer> {
    if (method !== "GET" && method !== "HEAD") return [405, "only GET is served\n"];
    if (path === "/healthz") return [200, "ok\n"];
    if (path !== "/readyz" && path !== "/metrics") return [404, "try /healthz, /readyz or /metrics\n"];
    const running = service();
    if (!running) return [503, "starting\n"];
    if (path === "/metrics") {
      return [200, await AggregatorRegistry.aggregate([await running.metrics()]).metrics(), prometheusContentType];
    }
    const obstacle = await running.obstacle();
    return obstacle ? [503, `${obstacle}\n`] : [200, "ready\n"];
  }

  const server = http.createServer({ requestTimeout: PATIENCE_MS, headersTimeout: PATIENCE_MS }, async (req, res) => {
    const failed = (): Answer => [503, "a worker did not answer\n"];
    const [status, body, type = TEXT] = await answer(req.method, withoutQuery(req.url ?? "")).catch(failed);
    res.writeHead(status, { "content-type": type, "cache-control": "no-store" }).end(body);
  });
  server.maxConnections = 256;
  await once(server.listen(at).unref(), "listening");
  const { address, port } = server.address() as AddressInfo;
  return { host: address, port };
}
