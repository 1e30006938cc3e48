import { mkdirSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import {
  eventually,
  exchangesOf,
  figure,
  outcomeOf,
  randomNumbers,
  repeat,
  size,
  startBusyOrigin,
  startWatched,
  trial,
} from "../../soak/trial.ts";
import { cleanUp, tempFolder } from "../../support/index.ts";
import { command, inNamespaces } from "./namespaces.ts";

/** A proxy with `part` of its state folder on a small disk. */
async function stage(part, options) {
  const state = tempFolder();
  const disk = join(state, part);
  mkdirSync(disk, { recursive: true });
  await command("mount", "-t", "tmpfs", "-o", `size=64m,mode=700,${options}`, "tmpfs", disk);
  cleanUp(() => command("umount", "--lazy", disk));
  const seen = new Set();
  const api = await startBusyOrigin((req, res) => {
    seen.add(api.url + req.url);
    res.writeHead(200, { "set-cookie": `last=${req.url}` }).end();
  });
  const rules = {
    audit: { maxFileSize: "1MiB" },
    credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
    rules: [api.rule({ credential: "key" })],
  };
  const proxy = await startWatched({ rules, env: { KEY: "the-key-of-this-trial", POSTERN_STATE: state } });
  let serial = 0;
  const ask = () => outcomeOf(proxy.request(`${api.url}/${++serial}`));

  async function refuses() {
    await eventually(async () => (await proxy.admin("/readyz")).status).toBe(503);
    const before = api.served;
    expect(await repeat(30, 4, ask)).toEqual({ audit_unavailable: 30 });
    expect([api.served, (await proxy.admin("/healthz")).status]).toEqual([before, 200]);
  }

  /** With no request to prompt it: a load balancer sends none to a proxy that is not ready. */
  async function recovers() {
    const start = performance.now();
    await eventually(async () => (await proxy.admin("/readyz")).status).toBe(200);
    const took = performance.now() - start;
    expect(await repeat(30, 4, ask)).toEqual({ 200: 30 });
    return took;
  }

  async function lostNothing() {
    expect(await proxy.kill("SIGTERM")).toBe(0);
    await proxy.stdoutOf("audit", "verify");
    for await (const { url, outcome } of exchangesOf(proxy)) if (outcome) seen.delete(url);
    expect([...seen]).toEqual([]);
    await proxy.start();
    expect(await ask()).toBe(200);
  }

  return { disk, ask, refuses, recovers, lostNothing };
}

inNamespaces("sends nothing while its disk is full or read-only, and recovers", 15, () => {
  for (const [what, part] of [
    ["audit log", "audit"],
    ["whole state folder", "."],
  ]) {
    trial(`with the ${what} on a disk that fills under load`, 7, async () => {
      const { disk, ask, refuses, recovers, lostNothing } = await stage(part, "rw");
      const rounds = randomNumbers(size(1, 50), 40);
      let slowest = 0;
      for (const pagesLeft of rounds) {
        const { bavail, bsize } = statfsSync(disk);
        writeFileSync(join(disk, "ballast"), Buffer.alloc((bavail - pagesLeft) * bsize));
        // When the shared state is compacted, a megabyte comes free again.
        let others = {};
        for (let batch = 0; batch < 10 && Object.keys(others).length === 0; batch++) {
          const { 200: _, state_unavailable, ...rest } = await repeat(400, 8, ask);
          others = rest;
        }
        expect(Object.keys(others)).toEqual(["audit_unavailable"]);
        await refuses();
        rmSync(join(disk, "ballast"));
        slowest = Math.max(slowest, await recovers());
      }
      figure("times filled", rounds.length);
      figure("slowest recovery, ms", slowest, 3000);
      await lostNothing();
    });
  }

  trial("with the audit log on a disk that is read-only at the start", 1, async () => {
    const { disk, refuses, recovers, lostNothing } = await stage("audit", "ro");
    await refuses();
    await command("mount", "-o", "remount,rw", disk);
    figure("recovery, ms", await recovers(), 3000);
    await lostNothing();
  });
});
