// gRPC's framing on node:http2 at both ends: a gRPC library would cost more than the proxy under test.
import { randomBytes } from "node:crypto";
import { createSecureServer } from "node:http2";
import { streamsOnOneSession } from "../load/http2.js";
import { listen } from "../origins/node.js";

// Not compressed, and 1,024 bytes long.
const MESSAGE = Buffer.concat([Buffer.of(0, 0, 0, 4, 0), randomBytes(1024)]);
const TYPE = { "content-type": "application/grpc" };

function echoOrigin(lab) {
  const server = createSecureServer(lab.originTls).on("stream", (stream, headers) => {
    stream.on("error", () => {});
    if (headers.authorization !== lab.authorization) return stream.respond({ ":status": 401 }, { endStream: true });
    stream.respond({ ":status": 200, ...TYPE }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" })).pipe(stream);
  });
  return listen(server);
}

const CALL = {
  headers: { ":method": "POST", ":path": "/bench.Echo/Unary", te: "trailers", ...TYPE },
  body: MESSAGE,
  bytes: MESSAGE.length,
  grpcStatus: "0",
};

export default [
  {
    name: "grpc",
    about: "unary calls of 1 KiB each way, 64 at a time",
    baseline: "kept-64",
    origin: echoOrigin,
    clients: (route) => streamsOnOneSession(route, 64, CALL),
  },
];
