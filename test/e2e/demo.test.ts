import { join } from "node:path";
import { expect, it } from "vitest";
import { ROOT, run } from "../support/index.ts";

it("shows an injected credential, a refusal, a redirect without the credential, and the log", async () => {
  const { status, stdout, stderr } = await run(process.execPath, [join(ROOT, "examples/demo.js")]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });

  const [start, injected, refused, redirected, verified, replayed] = stdout.split(/^\d\. /m);
  const secret = /API_TOKEN=(\w+)/.exec(start)[1];
  expect(injected).toMatch(/agent sent .* Bearer postern-placeholder\n/);
  expect(injected).toContain(`GET /orders, Authorization: Bearer ${secret}\n`);
  expect(refused).toMatch(/origins got +nothing\n +agent got +403 no_rule/);
  expect(redirected).toMatch(
    /files\.test got +GET \/report\.txt, Authorization: \(none\)\n +agent got +200 the report/,
  );
  expect(verified).toContain("OK: 3 exchanges");
  expect(replayed).toContain("3 exchanges: 3 same");
});
