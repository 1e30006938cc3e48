import { createPrivateKey, hash, randomBytes, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { SignJWT } from "jose";
import { expect, it } from "vitest";
import { agentWith, LOOPBACK, logWithout, PASSWORD, sendJson, startServer } from "../support/credentials.ts";
import { certificateFor, ORIGIN_CA, startOrigin, tempFolder, writeFiles } from "../support/index.ts";

const blobPath = (bytes) => `blobs/sha256/${hash("sha256", bytes)}`;

/** The files of an OCI layout with one layer. */
function imageOf(content) {
  const entry = (type, bytes) => ({
    mediaType: `application/vnd.oci.image.${type}`,
    digest: `sha256:${hash("sha256", bytes)}`,
    size: bytes.length,
  });
  const layer = gzipSync(content);
  const rootfs = { type: "layers", diff_ids: [entry("", content).digest] };
  const config = JSON.stringify({ architecture: "amd64", os: "linux", rootfs });
  const layers = [entry("layer.v1.tar+gzip", layer)];
  const manifest = JSON.stringify({ schemaVersion: 2, config: entry("config.v1+json", config), layers });
  const files = {
    "oci-layout": '{"imageLayoutVersion":"1.0.0"}',
    "index.json": JSON.stringify({ schemaVersion: 2, manifests: [entry("manifest.v1+json", manifest)] }),
    ...Object.fromEntries([layer, config, manifest].map((bytes) => [blobPath(bytes), bytes])),
  };
  return { layer, folder: tempFolder(files) };
}

/** Grants whatever is asked with the password, and nothing without. */
function startTokenService(issued) {
  const { key, cert } = certificateFor("signer.test");
  const header = { alg: "ES256", x5c: [new X509Certificate(cert).raw.toString("base64")] };
  const grant = async (req, res) => {
    if (req.headers.authorization !== `Basic ${btoa(`ci:${PASSWORD}`)}`) return res.writeHead(401).end();
    const scopes = new URLSearchParams(req.url.split("?")[1]).getAll("scope").map((scope) => scope.split(":"));
    const access = scopes.map(([type, name, actions]) => ({ type, name, actions: actions.split(",") }));
    const jwt = new SignJWT({ iss: "auth", aud: "images", sub: "ci", access }).setExpirationTime("5m");
    issued.push(await jwt.setProtectedHeader(header).sign(createPrivateKey(key)));
    sendJson(res, { token: issued.at(-1), expires_in: 300 });
  };
  return startOrigin(grant, { host: "auth.test" });
}

it("lets skopeo push to and pull from docker-registry with no login", async () => {
  const issued = [];
  const auth = await startTokenService(issued);
  const folder = tempFolder({ ...certificateFor("registry.test"), ca: ORIGIN_CA });
  const registry = await startServer("docker-registry", "registry.test", (port) => {
    const config = {
      version: "0.1",
      storage: { filesystem: { rootdirectory: join(folder, "data") } },
      http: { addr: `127.0.0.1:${port}`, tls: { certificate: join(folder, "cert"), key: join(folder, "key") } },
      auth: {
        token: { realm: `${auth.url}/token`, service: "images", issuer: "auth", rootcertbundle: join(folder, "ca") },
      },
    };
    writeFiles(folder, { config: JSON.stringify(config) });
    return ["serve", join(folder, "config")];
  });
  const record = { type: "registry", username: "ci", tokenOrigins: auth.url, addresses: LOOPBACK };
  const { proxy, sh, home } = await agentWith(record, [registry]);
  const copy = (from, to) => sh("skopeo", "--insecure-policy", "copy", from, to);
  const remote = (name) => `docker://registry.test:${registry.port}/acme/${name}:1`;
  // Larger than a body that could be sent again.
  const { layer, folder: image } = imageOf(randomBytes(5 << 20));

  await copy(`oci:${image}`, remote("app"));
  await copy(remote("app"), remote("mirror"));
  await copy(remote("mirror"), "oci:pulled:1");

  expect(readFileSync(join(home, "pulled", blobPath(layer))).equals(layer)).toBe(true);
  const asked = auth.requests.map(({ url }) => decodeURIComponent(url));
  expect(asked).toContain("/token?service=images&scope=repository:acme/app:pull,push");
  expect(asked, "each token is fetched once").toEqual([...new Set(asked)]);
  await logWithout(proxy, PASSWORD, ...issued);
});
