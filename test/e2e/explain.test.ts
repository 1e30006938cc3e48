import { join } from "node:path";
import { expect, it } from "vitest";
import { postern, tempFolder } from "../support/scratch.ts";

it.each([
  [["get", "https://a.test/x"], 0, null],
  [["GET", "https://a.test/x", "--header", "X-HTTP-Method: DELETE"], 1, "no_rule"],
  [["GET", "https://127.0.0.1/"], 1, "address_denied"],
])("explains %j", async (args, status, code) => {
  const folder = tempFolder({ "r.yaml": 'version: 1\nrules: [{ origin: "*", methods: GET }]' });
  const result = await postern(["explain", ...args, "--json", "--rules", join(folder, "r.yaml")]);
  expect([result.status, JSON.parse(result.stdout).code]).toEqual([status, code]);
});

it.each([
  [[], "unknown", null],
  [["--body", '{"query":"{a}"}'], "allow", null],
  [["--body", '{"query":"mutation{a}"}'], "deny", "body_denied"],
  [["--label", "private"], "deny", "label_denied"],
])("explains a guarded request given %j", async (args, verdict, code) => {
  const folder = tempFolder({
    "r.yaml": "version: 1\nrules: [{ origin: a.test, graphql: {}, labels: { refuse: private } }]",
  });
  const result = await postern(["explain", "POST", "a.test", ...args, "--json", "--rules", join(folder, "r.yaml")]);
  expect(JSON.parse(result.stdout)).toMatchObject({ verdict, code });
});
