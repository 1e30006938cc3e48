import { expect } from "vitest";
import {
  eventually,
  figure,
  keepDoing,
  outcomeOf,
  size,
  startBusyOrigin,
  startWatched,
  trial,
} from "../../soak/trial.ts";
import { startValkey } from "../../support/valkey.ts";

const OUTAGES = {
  "dies and comes back empty": [(valkey) => valkey.kill(), (valkey) => valkey.start()],
  freezes: [(valkey) => valkey.child.kill("SIGSTOP"), (valkey) => valkey.child.kill("SIGCONT")],
};

for (const [does, [leave, comeBack]] of Object.entries(OUTAGES)) {
  trial(`refuses only what needs Valkey while it ${does}, and recovers`, 10, async () => {
    const valkey = await startValkey();
    const sent = new Set();
    const api = await startBusyOrigin((req, res) => {
      sent.add(req.url);
      res.writeHead(200, { "set-cookie": `visit=${api.served}` }).end();
    });
    const rules = {
      cluster: { url: { env: "CLUSTER" } },
      agents: { coder: {}, ci: { token: { env: "CI_TOKEN" } } },
      credentials: { key: { type: "bearer", secret: { env: "KEY" } } },
      rules: [
        api.rule({ paths: ["/jar"], agents: ["*"], credential: "key" }),
        api.rule({ paths: ["/limited"], limit: { requests: 10_000, per: "1s" } }),
        api.rule({ paths: ["/private"], labels: { add: ["private"] } }),
        api.rule({ paths: ["/public"], labels: { refuse: ["private"] } }),
        api.rule(),
      ],
    };
    const env = {
      CLUSTER: valkey.url,
      CI_TOKEN: "a-fixed-token-of-this-trial-0123456789",
      KEY: "the-key-of-this-trial",
    };
    const proxy = await startWatched({ rules, env });
    const [minted, fixed] = [proxy.client(), proxy.client({ agent: "ci", token: env.CI_TOKEN })];
    const [labelled, revoked] = ["labelled", "revoked"].map((session) => proxy.client({ session }));
    const ask = (client, path) => outcomeOf(client.request(api.url + path));
    const dependants = () =>
      Promise.all([ask(minted, "/minted"), ...["/jar", "/limited", "/public"].map((path) => ask(fixed, path))]);
    expect(await ask(labelled, "/private")).toBe(200);
    await proxy.stdoutOf("revoke", "--session", "revoked");

    const independent = new Set();
    let [slowestRequest, slowestRecovery] = [0, 0];
    const stop = keepDoing(2, async () => {
      const start = performance.now();
      independent.add(await ask(fixed, "/plain"));
      slowestRequest = Math.max(slowestRequest, performance.now() - start);
    });
    const rounds = size(1, 20);
    for (let round = 0; round < rounds; round++) {
      await leave(valkey);
      await eventually(() => ask(minted, "/minted")).toBe("state_unavailable");
      sent.clear();
      expect(await dependants()).toEqual(Array(4).fill("state_unavailable"));
      expect([await ask(fixed, "/plain"), [...sent]]).toEqual([200, ["/plain"]]);
      expect((await proxy.admin("/readyz")).status).toBe(200);

      await comeBack(valkey);
      const start = performance.now();
      await eventually(dependants).toEqual(Array(4).fill(200));
      slowestRecovery = Math.max(slowestRecovery, performance.now() - start);
      expect([await ask(labelled, "/public"), await ask(revoked, "/")]).toEqual([
        "label_denied",
        "proxy_auth_required",
      ]);
    }
    await stop();
    expect([...independent]).toEqual([200]);
    figure("outages", rounds);
    figure("slowest request that did not need it, ms", slowestRequest, 5000);
    figure("slowest recovery, ms", slowestRecovery, 10_000);
  });
}
