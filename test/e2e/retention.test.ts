import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { filesOf } from "../audit/logs.ts";
import { startOrigin, startProxy, tempFolder } from "../support/index.ts";

const YESTERDAY = "const { now } = Date; Date.now = () => now() - 86_400_000;";

it("starts new files by size and retires old ones by age, in a log that still tells a deleted file", async () => {
  const api = await startOrigin(undefined, { protocol: "http" });
  const proxy = await startProxy({
    rules: { rules: [api.rule()], audit: { maxFileSize: "4KiB", retention: "12h" } },
    env: { NODE_OPTIONS: `--require ${tempFolder({ "clock.cjs": YESTERDAY })}/clock.cjs` },
  });
  const files = () => filesOf(join(proxy.state, "audit")).filter((file) => file.endsWith(".jsonl"));
  const urlsOf = (day) => Array.from({ length: 40 }, (_, n) => `${api.url}/${day}/${n}`);
  for (const url of urlsOf("yesterday")) await proxy.request(url);
  await proxy.kill("SIGTERM");
  const old = files();
  expect(old.length).toBeGreaterThan(2);

  proxy.env.NODE_OPTIONS = "";
  await proxy.start();
  for (const url of urlsOf("today")) await proxy.request(url);
  await proxy.kill("SIGTERM");
  expect(files().filter((file) => old.includes(file))).toEqual([]);
  const [exchanges, replay] = await Promise.all([proxy.exchanges(), proxy.cli("audit", "replay")]);
  expect([exchanges.map(({ url }) => url), replay.status]).toEqual([urlsOf("today"), 0]);

  rmSync(files()[0]);
  const { status, stdout, stderr } = await proxy.cli("audit", "verify");
  expect([status, stdout + stderr]).toEqual([1, expect.stringContaining("not by retention")]);
});
