// What a credential costs beyond a plain bearer, all on one kind of origin.
import { randomBytes } from "node:crypto";
import { createServer } from "node:https";
import { Readable } from "node:stream";
import { HOST, MiB } from "../lab.js";
import { drain } from "../load/bodies.js";
import { smallClient } from "../load/http1.js";
import { streamClient } from "../load/streams.js";
import { several } from "../load/tunnel.js";
import { withRoutes } from "../measure.js";
import { SMALL } from "../origins/nginx.js";
import { listen } from "../origins/node.js";
import { BEARER } from "../proxies/postern.js";
import { peakMiB, residentMiB } from "../usage.js";

const PAGE = randomBytes(SMALL.bytes);
const ZEROS = "0".repeat(64);
// Every fifth is HttpOnly, and so is looked for in each response.
const COOKIES = Array.from({ length: 50 }, (_, index) => `c${index}=${randomBytes(16).toString("hex")}`);
const SET_COOKIES = COOKIES.map((cookie, index) => `${cookie}; Path=/${index % 5 ? "" : "; HttpOnly"}`);

const hasSecret = ({ authorization }, lab) => authorization === lab.authorization;
const hasJar = (headers, lab) => hasSecret(headers, lab) && headers.cookie?.length === COOKIES.join("; ").length;
const isSigned = ({ authorization }) => authorization?.startsWith("AWS4-HMAC-SHA256 Credential=AKIDBENCH/");

/** Gives tokens and cookies to anyone, and all else only to a request that `admits` accepts. */
const originFor = (admits) => (lab) =>
  listen(
    createServer({ ...lab.originTls, keepAliveTimeout: 300_000 }, async (request, response) => {
      if (request.url === "/token") response.end(JSON.stringify({ access_token: lab.secret, expires_in: 3600 }));
      else if (request.url === "/login") response.setHeader("set-cookie", SET_COOKIES).end(PAGE);
      else if (!admits(request.headers, lab)) response.writeHead(401).end();
      else {
        if (request.method === "PUT") await drain(request);
        response.end(PAGE);
      }
    }),
  );

const clientsWith = (headers) => (route) => several(64, () => smallClient(route, { headers }));
const record = (keys) => ({ credentials: { api: { ...BEARER, ...keys } } });
const aws = { origin: originFor(isSigned), rules: () => record({ type: "aws", accessKeyId: "AKIDBENCH" }) };
const signed = (payload) => ({
  Authorization: `AWS4-HMAC-SHA256 Credential=placeholder/20200101/us-east-1/s3/aws4_request, Signature=${ZEROS}`,
  "X-Amz-Date": "20200101T000000Z",
  "X-Amz-Content-Sha256": payload,
});

async function afterLogin(route) {
  const client = await smallClient(route, { path: "/login" });
  await client.request().finally(client.close);
  return clientsWith({})(route);
}

function* signedChunks(bytes) {
  const chunk = Buffer.from(`10000;chunk-signature=${ZEROS}\r\n${"x".repeat(0x10000)}\r\n`);
  for (let left = bytes; left > 0; left -= 0x10000) yield chunk;
  yield `0;chunk-signature=${ZEROS}\r\n\r\n`;
}

const growthOverChunks = (lab, workload, names) =>
  withRoutes(lab, workload, names, async ([route]) => {
    const client = await streamClient(route);
    async function put(bytes) {
      const body = Readable.from(signedChunks(bytes), { objectMode: false });
      const headers = signed("STREAMING-AWS4-HMAC-SHA256-PAYLOAD");
      const response = await client.send({ method: "PUT", path: "/object", headers, body });
      await drain(response);
      if (response.statusCode !== 200) throw new Error(`got ${response.statusCode}`);
    }
    await put(1);
    const before = residentMiB(route.child.pid);
    await put(2048 * MiB).finally(client.close);
    const peak = peakMiB(route.child.pid);
    return [{ proxy: route.name, value: peak - before, unit: "MiB added", peakMiB: peak }];
  });

export default [
  {
    name: "bearer",
    about: "1 KiB, 64 kept tunnels, a Node origin",
    origin: originFor(hasSecret),
    clients: clientsWith({}),
  },
  {
    name: "oauth-cached",
    about: "the same with a cached OAuth token",
    baseline: "bearer",
    origin: originFor(hasSecret),
    rules: ({ port }) =>
      record({
        type: "oauth2",
        tokenUrl: `https://${HOST}:${port}/token`,
        clientId: "bench",
        addresses: ["127.0.0.1"],
      }),
    clients: clientsWith({}),
  },
  {
    name: "sigv4",
    about: "the same, signed again with SigV4",
    baseline: "bearer",
    ...aws,
    clients: clientsWith(signed("UNSIGNED-PAYLOAD")),
  },
  {
    name: "cookies-50",
    about: "the same with a jar of 50 cookies",
    baseline: "bearer",
    origin: originFor(hasJar),
    clients: afterLogin,
  },
  { name: "memory-aws-chunked", about: "memory added by 2 GiB of signed chunks", ...aws, measure: growthOverChunks },
];
