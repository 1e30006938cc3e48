import { hash, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { beforeAll, expect, it } from "vitest";
import { agentWith, PASSWORD, startServer } from "../support/credentials.ts";
import { certificateFor, tempFolder, until } from "../support/index.ts";

const LARGE = randomBytes(12 << 20);
let minio = null;
let agent = null;

beforeAll(async () => {
  const { key, cert } = certificateFor("s3.test");
  const folder = tempFolder({ "certs/private.key": key, "certs/public.crt": cert });
  const env = {
    HOME: folder,
    MINIO_ROOT_USER: "AKIDEXAMPLE",
    MINIO_ROOT_PASSWORD: PASSWORD,
    MINIO_BROWSER: "off",
    MINIO_UPDATE: "off",
  };
  const args = (port) => [
    "server",
    "--address",
    `127.0.0.1:${port}`,
    "--certs-dir",
    join(folder, "certs"),
    join(folder, "data"),
  ];
  minio = await startServer("minio", "s3.test", args, env);
  agent = await agentWith({ type: "aws", accessKeyId: "AKIDEXAMPLE" }, [minio], { large: LARGE });
  await until(async () => (await send("/bucket", "PUT")).status === 200);
});

function send(path, method = "GET", headers = {}, body = undefined) {
  const authorization = "AWS4-HMAC-SHA256 Credential=placeholder/20200101/us-east-1/s3/aws4_request";
  return agent.proxy.request(minio.url + path, { method, headers: { authorization, ...headers }, body });
}

it("lets the aws command upload in parts, and fetch it back", async () => {
  const aws = (...args) => agent.sh("aws", "--endpoint-url", minio.url, "--region", "us-east-1", "s3", ...args);
  await aws("cp", "large", "s3://bucket/a b+c/é=(1).bin");
  await aws("cp", "s3://bucket/a b+c/é=(1).bin", "copy");
  expect(readFileSync(join(agent.home, "copy")).equals(LARGE)).toBe(true);
});

it("lets boto3 upload with a hash, unsigned and with a checksum trailer, list, and use its own presigned URLs", async () => {
  const script = `
import boto3, sys, urllib.request
from botocore.config import Config
def client(**config):
    return boto3.client("s3", endpoint_url=sys.argv[1], region_name="us-east-1", config=Config(**config))
data = open("large", "rb").read(3 << 20)
for name, signed, more in [("hash", True, {}), ("unsigned", False, {}), ("trailer", False, {"ChecksumAlgorithm": "CRC32"})]:
    s3 = client(s3={"payload_signing_enabled": signed})
    s3.put_object(Bucket="bucket", Key="py 3/" + name, Body=data, Metadata={"note": "a  b"}, **more)
    assert s3.get_object(Bucket="bucket", Key="py 3/" + name)["Body"].read() == data
url = client(signature_version="s3v4").generate_presigned_url("get_object", {"Bucket": "bucket", "Key": "py 3/hash"})
assert urllib.request.urlopen(url).read() == data
print(*(entry["Key"] for entry in s3.list_objects_v2(Bucket="bucket", Prefix="py 3/")["Contents"]), sep=",")`;
  expect(await agent.sh("python3", "-c", script, minio.url)).toBe("py 3/hash,py 3/trailer,py 3/unsigned");
});

it.each(["", "-TRAILER"])("signs each chunk of STREAMING-AWS4-HMAC-SHA256-PAYLOAD%s again", async (mode) => {
  const placeholder = "0".repeat(64);
  const pieces = [];
  for (let start = 0; start < LARGE.length; start += 100_000) {
    const data = LARGE.subarray(start, start + 100_000);
    pieces.push(`${data.length.toString(16)};chunk-signature=${placeholder}\r\n`, data, "\r\n");
  }
  const checksum = Buffer.from(crc32(LARGE).toString(16).padStart(8, "0"), "hex").toString("base64");
  const trailer = `x-amz-checksum-crc32:${checksum}\n\r\nx-amz-trailer-signature:${placeholder}\r\n`;
  pieces.push(`0;chunk-signature=${placeholder}\r\n${mode && trailer}\r\n`);
  const headers = {
    "x-amz-content-sha256": `STREAMING-AWS4-HMAC-SHA256-PAYLOAD${mode}`,
    "x-amz-decoded-content-length": LARGE.length,
    "content-encoding": "aws-chunked",
    ...(mode && { "x-amz-trailer": "x-amz-checksum-crc32" }),
  };

  const put = await send(
    `/bucket/chunks${mode}`,
    "PUT",
    headers,
    Buffer.concat(pieces.map((piece) => Buffer.from(piece))),
  );
  expect(put.status, put.text).toBe(200);
  expect((await send(`/bucket/chunks${mode}`)).body.equals(LARGE)).toBe(true);
});

it("leaves the service to refuse a body that does not match the agent's hash", async () => {
  const put = await send("/bucket/wrong", "PUT", { "x-amz-content-sha256": hash("sha256", "one") }, "two");
  expect(put.text).toContain("XAmzContentSHA256Mismatch");
});
