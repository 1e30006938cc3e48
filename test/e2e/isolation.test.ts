import { it } from "vitest";
import { isolationSequence } from "../support/isolation.ts";

it("keeps two records' cookies, connections and secrets apart on one origin", async () => {
  await isolationSequence();
});
