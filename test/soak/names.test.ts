import { expect } from "vitest";
import { certificateFor, startDns, talk } from "../support/index.ts";
import { head, startMute } from "../support/scripted.ts";
import { besideBystander, eventually, figure, repeat, size, startBusyOrigin, startWatched, trial } from "./trial.ts";

/** Every name under many.test is admitted on 127.0.0.1, and `answer(name)` is its DNS. */
async function stage(answer) {
  const api = await startBusyOrigin(undefined, { options: certificateFor("*.many.test") });
  const answerFor = (_, name) => () => {
    dns.queries.length = 0;
    return answer(name);
  };
  const dns = await startDns(new Proxy({}, { get: answerFor }));
  const urlOf = (label) => `https://${label}.many.test:${api.port}`;
  const rules = { agents: { flooder: {}, bystander: {} }, rules: [api.rule({ origin: urlOf("*") })] };
  const proxy = await startWatched({ rules, dns });
  const beside = (trouble) => besideBystander(proxy, (index) => urlOf(`calm-${index}`), trouble);
  const visit = async (label) => {
    const socket = await proxy.usualClient.tunnel(urlOf(label));
    const answer = await talk(socket, head("GET /", `Host: ${new URL(urlOf(label)).host}`, "Connection: close"));
    return /"code": ?"(\w+)"/.exec(answer)?.[1] ?? answer.split(" ")[1];
  };
  return { api, proxy, beside, visit };
}

trial("stays small over very many host names", 40, async () => {
  const { api, proxy, beside, visit } = await stage(() => "127.0.0.1");
  const count = size(100, 100_000);
  await beside(async () => expect(await repeat(count, 16, (index) => visit(`n${index}`))).toEqual({ 200: count }));
  expect(api.served).toBeGreaterThan(count);
  figure("names", count);
  figure("peak MiB", proxy.peak(), 1024);
  figure("descriptors at the end", proxy.descriptors(), 4500);
});

trial("refuses names whose DNS hangs or lies, and dials no address that the rule does not admit", 10, async () => {
  const answers = {
    calm: "127.0.0.1",
    hangs: null,
    missing: undefined,
    empty: [],
    elsewhere: "127.0.0.2",
    mixed: ["127.0.0.1", "127.0.0.2"],
    mapped: "::ffff:127.0.0.2",
  };
  const { api, proxy, beside, visit } = await stage((name) => answers[name.split("-")[0]]);
  const forbidden = await startMute("127.0.0.2", api.port);
  const count = size(5, 1000);
  const all = (kind) => repeat(count, kind === "hangs" ? 500 : 8, (index) => visit(`${kind}-${index}`));
  await beside(async () => {
    const hanging = all("hangs");
    for (const kind of ["missing", "empty"]) expect(await all(kind)).toEqual({ dns_failed: count });
    for (const kind of ["elsewhere", "mixed", "mapped"]) expect(await all(kind)).toEqual({ address_denied: count });
    const { dns_failed = 0, upstream_timeout = 0 } = await hanging;
    expect(dns_failed + upstream_timeout).toBe(count);
  });
  expect(forbidden.sockets).toEqual([]);
  await eventually(proxy.openExchanges).toBe(0);
  figure("bad lookups", 6 * count);
  figure("peak MiB", proxy.peak(), 512);
});
