import { expect, it } from "vitest";
import { SECRET, startAgent } from "../support/clients.ts";
import { startGrpcOrigin } from "../support/grpc.ts";

it("carries grpcurl's calls, and tells it why one is refused", async () => {
  const [api, closed] = [await startGrpcOrigin("api.test"), await startGrpcOrigin("closed.test")];
  api.handle = (call) => call.on("data", (note) => call.write(note)).on("end", () => call.end());
  const { sh, attempt } = await startAgent([api]);
  const call = ({ folder, authority }) => [
    "-import-path",
    folder,
    "-proto",
    "notes.proto",
    "-d",
    '{"text":"a"}{"text":"b"}',
    authority,
    "Notes/Both",
  ];

  expect((await sh("grpcurl", ...call(api))).replace(/\s/g, "")).toBe('{"text":"a"}{"text":"b"}');
  expect(api.calls.map(({ authorization }) => authorization)).toEqual([`Bearer ${SECRET}`]);
  expect((await attempt("grpcurl", ...call(closed))).stderr).toMatch(/PermissionDenied\s+Message: postern no_rule/);
  expect(closed.calls).toEqual([]);
});
