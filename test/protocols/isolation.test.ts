import { expect, it } from "vitest";
import { isolationSequence, overHttp2 } from "../support/isolation.ts";

it("keeps records apart while their HTTP/2 streams overlap, with one session for each", async () => {
  const { api } = await isolationSequence({ protocol: "h2", client: overHttp2 });
  expect([api.connections, ...new Set(api.requests.map((seen) => seen.httpVersion))]).toEqual([3, "2.0"]);
});

it("keeps records apart between an HTTP/2 agent and an HTTP/1.1 origin", () =>
  isolationSequence({ client: overHttp2 }));
