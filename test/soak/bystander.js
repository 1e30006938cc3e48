// A thread apart from the trial's own, whose floods would otherwise slow the bystander more than the proxy does.
import { once } from "node:events";
import { createServer } from "node:https";
import { parentPort, workerData } from "node:worker_threads";
import { ProxyAgent, request } from "undici";

const { certificate, proxy } = workerData;

async function ask({ url, port }) {
  const dispatcher = new ProxyAgent(proxy);
  const start = performance.now();
  const outcome = await request(url, { dispatcher })
    .then(async ({ statusCode, body }) => {
      const text = await body.text();
      return statusCode === 200 ? statusCode : text;
    })
    .catch(String);
  port.postMessage({ outcome, ms: performance.now() - start });
  await dispatcher.destroy();
}

if (certificate) {
  const origin = createServer({ ...certificate, keepAliveTimeout: 0 }, (_req, res) => res.end("ok"));
  await once(origin.listen(0, "127.0.0.1"), "listening");
  parentPort.postMessage(origin.address().port);
} else parentPort.on("message", ask).postMessage("ready");
