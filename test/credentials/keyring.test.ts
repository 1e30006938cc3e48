import { expect, it } from "vitest";
import { Keyring } from "../../src/credentials/keyring.ts";
import { parseRules } from "../../src/rules/load.ts";
import { parseOrigin } from "../../src/rules/target.ts";
import { findSecrets } from "../../src/secrets/needles.ts";
import { Secret } from "../../src/secrets/secret.ts";

const RULES = `
version: 1
credentials:
  alpha: { type: bearer, secret: { env: ALPHA } }
  beta: { type: bearer, secret: { env: BETA } }
rules:
  - { origin: [one.test, two.test], credential: [alpha, beta] }
  - { origin: three.test, credential: beta }
`;

it("makes needles once for origins with the same records, and gives no origin another's", async () => {
  const read = async ({ env }) => new Secret(`secret-of-${env}`);
  const lineage = { fingerprintKey: Buffer.alloc(32), read, secretsSeen: 0 };
  const keyring = new Keyring(parseRules(RULES, "/rules.yaml"), lineage, [new Secret("secret-of-OTHER")]);
  expect(await keyring.preload()).toEqual([]);
  const at = (host) => keyring.secretsAt(parseOrigin("https", host));
  const found = (needles) =>
    ["ALPHA", "BETA", "OTHER"].filter((name) => findSecrets([needles], Buffer.from(`secret-of-${name}`)).length > 0);

  expect(at("two.test")).toBe(at("one.test"));
  expect([at("one.test"), at("three.test"), keyring.allSecrets()].map(found)).toEqual([
    ["ALPHA", "BETA"],
    ["BETA"],
    ["ALPHA", "BETA", "OTHER"],
  ]);
});
