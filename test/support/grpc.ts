import { join } from "node:path";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { certificateFor, originHosts } from "./origin.ts";
import { cleanUp, tempFolder } from "./scratch.ts";

const PROTO = `syntax = "proto3";
message Note { string text = 1; }
service Notes {
  rpc One(Note) returns (Note);
  rpc Up(stream Note) returns (Note);
  rpc Down(Note) returns (stream Note);
  rpc Both(stream Note) returns (stream Note);
}`;

/** A gRPC server whose methods each call its `handle(call, done)`. `calls` holds their metadata. */
export async function startGrpcOrigin(host, options = {}) {
  const folder = tempFolder({ "notes.proto": PROTO });
  const { Notes } = grpc.loadPackageDefinition(loadSync(join(folder, "notes.proto")));
  const server = new grpc.Server(options);
  const serve = (call, done) => {
    origin.calls.push(call.metadata.getMap());
    origin.handle(call, done);
  };
  server.addService(Notes.service, { One: serve, Up: serve, Down: serve, Both: serve });
  const { key, cert } = certificateFor(host);
  const pair = { private_key: Buffer.from(key), cert_chain: Buffer.from(cert) };
  const port = await new Promise((resolve, reject) =>
    server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createSsl(null, [pair]), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
  originHosts[host] = "127.0.0.1";
  cleanUp(() => server.forceShutdown());
  const authority = `${host}:${port}`;
  const rule = (more) => ({ origin: `https://${authority}`, addresses: ["127.0.0.1"], ...more });
  const origin = { Notes, folder, authority, rule, calls: [] };
  return origin;
}
