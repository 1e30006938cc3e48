import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { postern, tempFolder } from "../support/scratch.ts";

it("writes working rules once, with the CA, and offers the proxy without its login", async () => {
  const folder = tempFolder();
  const rules = join(folder, "new/rules.yaml");
  const places = ["--rules", rules, "--state", folder];
  await postern(["init", ...places], { env: { HTTPS_PROXY: "http://me:hunter2@proxy.test:3128" } });
  expect((await postern(["init", ...places])).stdout).toContain("Kept");
  expect(readFileSync(rules, "utf8")).toContain('#   proxy: { url: "http://proxy.test:3128" }');
  expect(existsSync(join(folder, "certs/ca.pem"))).toBe(true);
  expect((await postern(["explain", "GET", "https://example.com", ...places])).status).toBe(0);
});

it("writes presets that work, with the user's own npm mirror", async () => {
  const folder = tempFolder();
  const places = ["--rules", join(folder, "rules.yaml"), "--state", folder];
  const presets = ["npm", "GitHub", "pypi,cargo,go,huggingface,docker-hub,openai,anthropic"];
  const env = { npm_config_registry: "https://mirror.test/npm/" };
  await postern(["init", ...presets.flatMap((name) => ["--preset", name]), ...places], { env });
  expect((await postern(["check", ...places])).stdout).toMatch(/npm:read: .*mirror.test.*github:git: .*are valid/s);
  expect((await postern(["explain", "GET", "https://mirror.test/npm/ms", ...places])).status).toBe(0);
  expect((await postern(["init", "--preset", "pip", ...places])).status).toBe(2);
});
