import { join } from "node:path";
import { expect, it } from "vitest";
import { loadRules } from "../../src/rules/load.ts";
import { tempFolder } from "../support/index.ts";

const OAUTH = { type: "oauth2", clientId: "app", issuer: "https://login.test" };
const APP = { type: "github-app", appId: 1, installationId: 2 };

it.each([
  ['"tokenUrl" is missing', { ...OAUTH, issuer: undefined }],
  ['"clientId" is missing', { ...OAUTH, clientId: undefined }],
  ["is too long for a number", { ...OAUTH, clientId: 2 ** 60 }],
  ['"issuer" is not a URL', { ...OAUTH, issuer: "https://user:password@login.test" }],
  ['"clientSecret" is not used', { ...OAUTH, clientSecret: { env: "OTHER" } }],
  ['"permissions" is empty', { ...APP, permissions: {} }],
  ['"repositories" is an empty list', { ...APP, repositories: [] }],
  ['"installationId" is not an id', { ...APP, installationId: "../2" }],
  ["has a wildcard", { type: "registry", username: "ci", tokenOrigins: ["*.example.com"] }],
  ['"region" is not a name', { type: "aws", accessKeyId: "A", region: "eu/west" }],
])("refuses a record where %s", (fault, record) => {
  const rules = JSON.stringify({ version: 1, credentials: { key: { secret: { env: "KEY" }, ...record } } });
  expect(() => loadRules(join(tempFolder({ rules }), "rules"))).toThrow(fault);
});
