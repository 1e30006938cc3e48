import { expect, it } from "vitest";
import { startOrigin, startProxy, until } from "../support/index.ts";

it.each([1, 2])(
  "serves probes and metrics for %i process(es), with labels that an agent cannot add to",
  async (workers) => {
    let release: () => void;
    const api = await startOrigin((req, res) => {
      if (req.url === "/held") release = () => res.end();
      else res.end("ok");
    });
    const rules = { admin: "127.0.0.1:0", rules: [api.rule()] };
    const proxy = await startProxy({ rules, args: ["--workers", String(workers)] });
    const { url } = await until(() => proxy.log.find(({ msg }) => msg === "admin listening"));
    const get = async (path) => {
      const answer = await fetch(url + path);
      return [answer.status, await answer.text()];
    };
    expect([await get("/healthz"), await get("/readyz"), (await get("/other"))[0]]).toEqual([
      [200, "ok\n"],
      [200, "ready\n"],
      404,
    ]);

    await proxy.reload({ ...rules, rules: [api.rule(), { origin: url, addresses: ["127.0.0.1"] }] });
    expect((await proxy.request(`${url}/metrics`)).code).toBe("address_denied");
    await proxy.request(api.url);
    for (let i = 0; i < 6; i++) {
      await proxy.client({ session: `chosen-${i}` }).request(`http://chosen-${i}.test/chosen-${i}`);
      await proxy.client({ agent: `chosen-${i}`, token: "wrong" }).request("http://api.test/");
    }
    const [, metrics] = await get("/metrics");
    const total = (labels) =>
      [...metrics.matchAll(new RegExp(`^postern_exchanges_total\\{.*${labels}.*\\} (\\d+)$`, "gm"))].reduce(
        (sum, [, count]) => sum + Number(count),
        0,
      );
    expect([total('code="no_rule"'), total('code="proxy_auth_required"'), total('outcome="complete"')]).toEqual([
      6, 6, 1,
    ]);
    expect(metrics).not.toContain("chosen");

    const held = proxy.request(`${api.url}/held`);
    await until(() => release);
    const stopped = proxy.kill("SIGTERM");
    await until(async () => (await get("/readyz"))[1] === "draining\n");
    release();
    expect([(await held).status, await stopped]).toEqual([200, 0]);
  },
);
