import { createHash, createHmac, hash, randomBytes } from "node:crypto";
import { SignatureV4 } from "@smithy/signature-v4";
import fc from "fast-check";
import { beforeAll, describe, expect, it } from "vitest";
import { resignChunks } from "../../src/credentials/schemes/aws/chunks.ts";
import { readWhole } from "../../src/http/pieces.ts";
import { PASSWORD, proxyWith } from "../support/credentials.ts";
import { startOrigin } from "../support/index.ts";

const SESSION = "session/token+0123456789==";
const ZEROS = "0".repeat(64);
const signedFor = (service) => ({
  authorization: `AWS4-HMAC-SHA256 Credential=placeholder/20200101/eu-west-1/${service}/aws4_request, Signature=0`,
  "x-amz-date": "20200101T000000Z",
  "x-amz-security-token": "placeholder",
});

class Sha256 {
  constructor(key) {
    this.inner = key ? createHmac("sha256", key) : createHash("sha256");
  }
  update(data) {
    this.inner.update(data);
  }
  async digest() {
    return this.inner.digest();
  }
}

/** The header that AWS's own signer gives the request as it arrived. */
async function expectedAuthorization({ method, url, headers, bytes }, service) {
  const credentials = { accessKeyId: "AKIDEXAMPLE", secretAccessKey: PASSWORD, sessionToken: SESSION };
  const options = { credentials, service, region: "eu-west-1", sha256: Sha256, applyChecksum: false };
  const { authorization: _a, "content-length": _b, connection: _c, "accept-encoding": _d, ...signed } = headers;
  const [path, search = ""] = url.split(/\?(.*)/s);
  const parameters = new URLSearchParams(search);
  const query = Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
  const signingDate = new Date(headers["x-amz-date"].replace(/(....)(..)(..)T(..)(..)/, "$1-$2-$3T$4:$5:"));
  const signer = new SignatureV4({ ...options, uriEscapePath: service !== "s3" });
  return (await signer.sign({ method, path, query, headers: signed, body: bytes }, { signingDate })).headers
    .authorization;
}

describe("an aws record", () => {
  let origin = null;
  let proxy = null;
  beforeAll(async () => {
    origin = await startOrigin((req, res) => res.end(req.headers["x-amz-security-token"]));
    const record = {
      type: "aws",
      accessKeyId: "AKIDEXAMPLE",
      sessionToken: { file: "session" },
      headers: { "x-tenant": "t" },
    };
    proxy = await proxyWith(record, [origin], { files: { session: SESSION } });
  });

  it("signs as AWS's own signer does, for S3 and for other services, and changes no byte of the URL", async () => {
    const encoded = fc
      .string({ unit: fc.constantFrom(..."aZ0-_~ +=&%:*é") })
      .map((text) => encodeURIComponent(text).replaceAll("*", "%2A"));
    const pair = fc.tuple(encoded, encoded).map(([name, value]) => `k${name}=${value}`);
    const check = async (service, segments, pairs, note, body) => {
      const path = `/b/${segments.join("/")}?${pairs.join("&")}`;
      const headers = { ...signedFor(service), "x-amz-meta-note": `a${note}z` };
      await proxy.request(origin.url + path, { method: "POST", headers, body });
      const seen = origin.requests.at(-1);
      expect([seen.url, seen.body]).toEqual([path, body]);
      expect(seen.headers.authorization).toBe(await expectedAuthorization(seen, service));
    };
    const parts = [fc.array(encoded, { maxLength: 4 }), fc.array(pair, { maxLength: 4 }), fc.string(), fc.string()];
    await fc.assert(fc.asyncProperty(fc.constantFrom("s3", "lambda"), ...parts, check), { seed: 1, numRuns: 60 });
  });

  it("strips a presigned query, signs for its scope, and masks the session token", async () => {
    const credential = "X-Amz-Credential=placeholder%2F20200101%2Feu-west-1%2Fs3%2Faws4_request";
    const query = `X-Amz-Algorithm=AWS4-HMAC-SHA256&versionId=1&${credential}&x-amz-signature=0&X-Amz-Security-Token=own`;
    const { text } = await proxy.request(`${origin.url}/b/k?${query}`);
    const seen = origin.requests.at(-1);
    expect([seen.url, seen.headers["x-amz-security-token"]]).toEqual(["/b/k?versionId=1", SESSION]);
    expect(seen.headers.authorization).toBe(await expectedAuthorization(seen, "s3"));
    expect(text).not.toContain(SESSION);
  });

  it("sends nothing that it cannot sign", async () => {
    const before = origin.requests.length;
    const post = async (headers, body) => (await proxy.request(origin.url, { method: "POST", headers, body })).code;
    expect(await post({}, "x")).toBe("bad_request");
    expect(await post({ ...signedFor("s3"), "x-amz-content-sha256": "STREAMING-OTHER" }, "x")).toBe("bad_request");
    expect(await post(signedFor("lambda"), Buffer.alloc(65 << 20))).toBe("body_uninspectable");
    expect(origin.requests.length).toBe(before);
    await post(signedFor("lambda"), Buffer.alloc(8 << 20));
    expect(origin.requests.slice(before).map(({ bytes }) => bytes.length)).toEqual([8 << 20]);
  });

  it("refuses a chunk too large to hold", async () => {
    const headers = { ...signedFor("s3"), "x-amz-content-sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" };
    const body = `ffffffff;chunk-signature=${ZEROS}\r\n`;
    expect((await proxy.request(origin.url, { method: "PUT", headers, body })).code).toBe("bad_request");
  });

  it("has postern env set both of the SDKs' variables", async () => {
    const placeholder = "postern-placeholder";
    expect(await proxy.variables()).toMatchObject({
      AWS_ACCESS_KEY_ID: placeholder,
      AWS_SECRET_ACCESS_KEY: placeholder,
    });
  });
});

describe("signed chunks", () => {
  const signer = { sign: (algorithm, subject) => hash("sha256", algorithm + subject) };
  function resign(text, step) {
    const bytes = Buffer.from(text, "latin1");
    let start = -step;
    const read = async () => {
      start += step;
      return start < bytes.length ? bytes.subarray(start, start + step) : undefined;
    };
    return readWhole(resignChunks({ read }, signer, ZEROS, true), 1 << 20);
  }
  const chunk = (data) => `${data.length.toString(16)};chunk-signature=${ZEROS}\r\n${data}${data && "\r\n"}`;
  const chunks = [randomBytes(300).toString("latin1"), "\r\n", ""].map(chunk).join("");
  const body = `${chunks}x-amz-checksum-crc32:AAAAAA==\r\nx-amz-trailer-signature:${ZEROS}\r\n\r\n`;

  it("change only in their signatures, however the bytes are split", async () => {
    const whole = (await resign(body, body.length)).toString("latin1");
    expect(whole).not.toContain(ZEROS);
    expect(whole.replace(/[0-9a-f]{64}/g, ZEROS)).toBe(body);
    for (let step = 1; step < 200; step += 7) expect((await resign(body, step)).toString("latin1")).toBe(whole);
  });

  it("are refused wherever they are cut short", async () => {
    for (let end = 0; end < body.length - 4; end += 5) {
      await expect(resign(body.slice(0, end), 64)).rejects.toMatchObject({ code: "bad_request" });
    }
  });
});
