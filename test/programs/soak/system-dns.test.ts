import { join } from "node:path";
import { expect } from "vitest";
import {
  besideBystander,
  figure,
  outcomeOf,
  repeat,
  size,
  startBusyOrigin,
  startWatched,
  trial,
} from "../../soak/trial.ts";
import { startDns, tempFolder, until } from "../../support/index.ts";
import { command, inNamespaces } from "./namespaces.ts";

inNamespaces("resolves other names while the system's resolver hangs on one agent's", 5, () => {
  trial("with no dns.servers", 4, async () => {
    const folder = tempFolder({ "resolv.conf": "nameserver 127.0.0.1\noptions timeout:3 attempts:1\n" });
    await command("mount", "--bind", join(folder, "resolv.conf"), "/etc/resolv.conf");
    const answers = new Proxy({}, { get: (_, name) => (name === "calm.test" ? "127.0.0.1" : null) });
    const dns = await startDns(answers, { port: 53 });
    // Closing each connection makes each request look its name up.
    const close = (_req, res) => res.writeHead(200, { connection: "close" }).end();
    const calm = await startBusyOrigin(close, { host: "calm.test", named: false });
    const rules = {
      agents: { flooder: {}, bystander: {} },
      dns: { servers: undefined },
      limits: { connectTimeout: "2s" },
      rules: [calm.rule(), "http://*"],
    };
    const proxy = await startWatched({ rules, dns });
    const count = size(20, 2000);
    await besideBystander(
      proxy,
      () => calm.url,
      async (askNow) => {
        const flood = repeat(count, 200, (index) => outcomeOf(proxy.request(`http://n${index}.hangs${index}`)));
        await until(() => dns.queries.some(({ name }) => name.includes(".hangs")));
        await askNow();
        const { dns_failed = 0, upstream_timeout = 0 } = await flood;
        expect(dns_failed + upstream_timeout).toBe(count);
        await askNow();
      },
    );
    figure("lookups that hung", count);
  });
});
