import { describe, expect, it } from "vitest";
import { decide } from "../../src/rules/decide.ts";
import { parseRules } from "../../src/rules/load.ts";
import { PRESET_NAMES } from "../../src/rules/preset-files.ts";
import { restore } from "../../src/rules/snapshot.ts";
import { parseTarget } from "../../src/rules/target.ts";

const load = (...entries) =>
  parseRules(
    `version: 1
credentials:
  k: { type: bearer, secret: { env: K } }
  app: { type: github-app, appId: 1, installationId: 2, secret: { env: K }, repositories: [site] }
  wide: { type: github-app, appId: 1, installationId: 2, secret: { env: K }, repositories: [site, other] }
rules:
${entries.map((entry) => `  - { preset: ${entry} }`).join("\n")}`,
    "r",
  );

const GITHUB = "github, repositories: https://github.com/acme/site.git";
// Each line is what comes of the request (its record, "bare" or "no"), its method, its URL and any GraphQL operation.
const CASES = {
  "npm, origin: https://m.test/npm/, credential: k": `
    k GET m.test/npm/@scope%2fname
    k GET m.test/npm/@scope/name/-/name-1.0.0.tgz
    k GET m.test/npm/ms/-/ms-1.0.0.tgz
    k POST m.test/npm/-/npm/v1/security/advisories/bulk
    no PUT m.test/npm/ms
    no GET m.test/npm/-/npm/v1/tokens
    no GET m.test/other/ms`,
  "apt, origin: [a.test/linux, b.test]": `
    bare GET a.test/linux/dists/stable/InRelease
    bare GET b.test/pool/main/g/g%2b%2b_1.deb
    no GET a.test/pool/x.deb
    no PUT b.test/x`,
  pypi: `
    bare GET pypi.org/simple/idna/
    bare GET files.pythonhosted.org/packages/a/b/idna.whl.metadata
    no POST upload.pypi.org/legacy/
    no GET pypi.org/manage/account/`,
  "pypi, origin: m.test, credential: k": `
    k GET m.test/simple/idna/
    no GET pypi.org/simple/idna/`,
  cargo: `
    bare GET index.crates.io/se/rd/serde
    bare GET static.crates.io/crates/serde/1.0.0/download
    no PUT crates.io/api/v1/crates/new`,
  go: `
    bare GET proxy.golang.org/rsc.io/quote/@v/list
    bare GET sum.golang.org/lookup/rsc.io/quote@v1.5.2
    bare GET storage.googleapis.com/proxy-golang-org-prod/a.zip
    no GET storage.googleapis.com/other/a.zip`,
  [`${GITHUB}, credential: k`]: `
    k GET api.github.com/repos/acme/site/issues
    k GET github.com/acme/site.git/info/refs?service=git-upload-pack
    k POST github.com/acme/site/git-upload-pack
    bare GET github-cloud.githubusercontent.com/alambic/media/1
    no GET api.github.com/repositories/8/issues?page=2
    no GET api.github.com/repos/acme/site2
    no POST api.github.com/repos/acme/site/issues
    no POST github.com/acme/site.git/git-receive-pack
    no POST api.github.com/graphql query`,
  [`${GITHUB}, credential: app`]: `
    app POST api.github.com/graphql query
    no POST api.github.com/graphql mutation`,
  [`${GITHUB}, credential: [app, wide]`]: "no POST api.github.com/graphql query",
  [`${GITHUB}, credential: k, access: write, narrowed: true`]: `
    k POST api.github.com/graphql mutation
    k POST api.github.com/repos/acme/site/issues
    k POST github.com/acme/site.git/git-receive-pack
    no POST github.com/acme/other.git/git-receive-pack
    no DELETE api.github.com/repos/acme/site
    no PUT github-cloud.s3.amazonaws.com/alambic/media/1/ab/cd/abcd
    no POST api.github.com/repos/acme/site/keys`,
  [`${GITHUB}, credential: k, access: write, lfsUploads: true`]: `
    bare PUT github-cloud.s3.amazonaws.com/alambic/media/1/ab/cd/abcd
    bare POST lfs.github.com/acme/site/objects/abcd/verify
    no POST lfs.github.com/acme/other/objects/abcd/verify
    no POST lfs.github.com/acme/site/objects/batch`,
  'huggingface, credential: k, repositories: "acme/*"': `
    k HEAD huggingface.co/acme/m/resolve/main/config.json
    k GET huggingface.co/api/models/acme/m/xet-read-token/main
    bare GET us.aws.cdn.hf.co/x
    no GET huggingface.co/api/models/acme/m/xet-write-token/main
    no GET huggingface.co/other/m/resolve/main/config.json
    no POST huggingface.co/api/models/acme/m/commit/main
    no POST cas-server.xethub.hf.co/v1/shards`,
  "docker-hub": `
    bare GET auth.docker.io/token?scope=repository:library/alpine:pull
    bare HEAD registry-1.docker.io/v2/library/alpine/manifests/3
    no POST registry-1.docker.io/v2/acme/app/blobs/uploads/`,
  "docker-hub, credential: k, repositories: acme/app, access: write": `
    k GET registry-1.docker.io/v2/
    k POST registry-1.docker.io/v2/acme/app/blobs/uploads/
    k PUT registry-1.docker.io/v2/acme/app/manifests/1
    no DELETE registry-1.docker.io/v2/acme/app/manifests/1
    no GET registry-1.docker.io/v2/acme/other/manifests/1
    no GET auth.docker.io/token`,
  "openai, credential: k": `
    k POST api.openai.com/v1/responses
    no GET api.openai.com/v1/chat/completions
    no POST api.openai.com/v1/files
    no DELETE api.openai.com/v1/models/mine`,
  "anthropic, credential: k": `
    k POST api.anthropic.com/v1/messages?beta=true
    no POST api.anthropic.com/v1/messages/batches
    no POST api.anthropic.com/v1/files`,
};

describe.each(Object.entries(CASES))("preset: %s", (entry, lines) => {
  it.each(lines.trim().split(/\n\s*/))("%s", (line) => {
    const [expected, method, url, operation] = line.split(" ");
    const graphql = operation && { operations: [operation], fields: [] };
    const facts = { agent: "default", method, target: parseTarget(`https://${url}`), graphql };
    for (const snapshot of [load(entry), restore(load(entry).recorded)]) {
      const { allow, refuse } = decide(snapshot, facts);
      expect(refuse ? "no" : (allow.credential ?? "bare")).toBe(expected);
    }
  });
});

it("has cases for every preset", () => {
  expect([...new Set(Object.keys(CASES).map((entry) => entry.split(",")[0]))].sort()).toEqual(PRESET_NAMES);
});

it("gives each rule the entry's guards, and an id of its own", () => {
  const { rules } = load("openai, labels: { refuse: private }", "openai").policy;
  expect(rules.map(({ id, guards }) => `${id} ${guards?.refuseLabels}`)).toEqual([
    "openai:inference private",
    "openai:models private",
    "openai~2:inference undefined",
    "openai~2:models undefined",
  ]);
});

it.each([
  ["pip", /"preset" has a value that is not known.*pypi/],
  ["npm", /"origin" is missing/],
  ["npm, origin: m.test, paths: /x", /"paths" is not a key here/],
  ["npm, origin: m.test, access: all", /"access" has a value/],
  ["npm, origin: m.test, access: write", /not a key of the npm preset/],
  ["npm, origin: http://m.test, credential: k", /plain text/],
  ["pypi, credential: k", /only for a mirror/],
  ["openai, credential: typo", /not defined/],
  ["github, repositories: acme/..", /not a repository/],
  ["github, repositories: a/b, lfsUploads: true", /needs "access: write"/],
  ["docker-hub, access: write", /can be write only with/],
])("points at the line of { preset: %s }", (entry, message) => {
  expect(() => load("go", entry)).toThrow(new RegExp(`^r:8:\\d+: [^\\n]*${message.source}[^\\n]*$`));
});
