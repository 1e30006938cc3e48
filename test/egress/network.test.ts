import { X509Certificate } from "node:crypto";
import { join } from "node:path";
import tls from "node:tls";
import { expect, it, vi } from "vitest";
import { createNetwork } from "../../src/egress/network.ts";
import { parseRules } from "../../src/rules/load.ts";
import { ORIGIN_CA, tempFolder } from "../support/index.ts";

it("adds upstream.ca to the public roots, and does not put it in their place", () => {
  const file = join(tempFolder({ "corp.pem": ORIGIN_CA }), "rules.yaml");
  const made = vi.spyOn(tls, "createSecureContext");
  createNetwork(parseRules("version: 1\nrules: []\nupstream: { ca: [corp.pem] }", file), () => []).trust();
  const fingerprints = (list) => list.map((pem) => new X509Certificate(pem).fingerprint256);
  expect(fingerprints(made.mock.calls[0][0].ca)).toEqual(
    expect.arrayContaining(fingerprints([...tls.rootCertificates, ORIGIN_CA])),
  );
});
