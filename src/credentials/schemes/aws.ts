import { hash } from "node:crypto";
import { header, withoutQuery } from "../../http/message.ts";
import type { DefinitionOf } from "../../rules/credential-definition.ts";
import { Refused } from "../../rules/refusal.ts";
import { headerValue, type Outgoing, type Scheme, type SchemeContext, wholeBodyToSign } from "../scheme.ts";
import { canonicalHeaders, canonicalPath, canonicalQuery, isS3 } from "./aws/canonical.ts";
import { resignChunks } from "./aws/chunks.ts";
import { ALGORITHM, EMPTY_HASH, hashOfBytes, signersFor } from "./aws/signer.ts";
import { percentDecode } from "./percent.ts";

const UNSIGNED = "UNSIGNED-PAYLOAD";
const SIGNED_CHUNKS = `STREAMING-${ALGORITHM}-PAYLOAD`;
const PAYLOAD_MODE = new RegExp(
  `^(?:[0-9a-f]{64}|${UNSIGNED}|STREAMING-${UNSIGNED}-TRAILER|${SIGNED_CHUNKS}(?:-TRAILER)?)$`,
);
const SCOPE = /\/\d{8}\/([a-z0-9-]{1,64})\/([a-z0-9-]{1,64})\/aws4_request/;
const PRESIGNED =
  /^(?:x-amz-(?:algorithm|credential|date|expires|signedheaders|signature|security-token|s3session-token)|awsaccesskeyid)$/;
/** Ordinary names, unless they stand beside `AWSAccessKeyId`. */
const PRESIGNED_V2 = /^(?:expires|signature|signaturemethod|signatureversion|securitytoken)$/;

/** Signature Version 4. The agent's own signature tells only where the request is for, and how its body is sent. */
export function awsScheme(definition: DefinitionOf<"aws">, context: SchemeContext): Scheme {
  const { accessKeyId: id } = definition;
  // The id is no secret, and AWS's own answers hold it.
  const accessKeyId = typeof id === "string" ? id : headerValue(context.key(id));
  const signerFor = signersFor(context.secret(definition.secret));
  const sessionToken = definition.sessionToken && headerValue(context.secret(definition.sessionToken));

  function sign(request: Outgoing, region: string, service: string, payload: string, announce: boolean): void {
    const { method, origin, headers } = request;
    const signer = signerFor(region, service);
    headers.push("X-Amz-Date", signer.time);
    if (announce) headers.push("X-Amz-Content-Sha256", payload);
    if (sessionToken) headers.push("X-Amz-Security-Token", sessionToken);
    const path = withoutQuery(request.path);
    const query = canonicalQuery(request.path.slice(path.length + 1));
    const { lines, names } = canonicalHeaders(origin.authority, headers);
    const canonical = `${method}\n${canonicalPath(path, service)}\n${query}\n${lines}\n${names}\n${payload}`;
    const signature = signer.sign(ALGORITHM, hashOfBytes(canonical));
    headers.push(
      "Authorization",
      `${ALGORITHM} Credential=${accessKeyId}/${signer.scope}, SignedHeaders=${names}, Signature=${signature}`,
    );
    if (request.body && payload.startsWith(SIGNED_CHUNKS)) {
      request.body = resignChunks(request.body, signer, signature, payload !== SIGNED_CHUNKS);
    }
  }

  return {
    headers: ["authorization", "x-amz-date", "x-amz-content-sha256", "x-amz-security-token", "x-amz-s3session-token"],
    inject(request): void | Promise<void> {
      const presigned = stripPresigned(request);
      const scope = SCOPE.exec(header(request.callerHeaders, "authorization") ?? "") ?? SCOPE.exec(presigned);
      const region = definition.region ?? scope?.[1];
      const service = definition.service ?? scope?.[2];
      if (!region || !service) {
        const detail =
          "Sign this request with AWS Signature Version 4 and any key, so that it names a region and a service.";
        throw new Refused("bad_request", detail);
      }
      const stated = statedPayload(request);
      if (stated) return sign(request, region, service, stated, true);
      if (!request.body) return sign(request, region, service, EMPTY_HASH, isS3(service));
      if (isS3(service)) return sign(request, region, service, UNSIGNED, true);
      return wholeBodyToSign(request).then((body) => sign(request, region, service, hash("sha256", body), false));
    },
  };
}

/** A hash is taken on trust, and so the body streams: the service refuses one that does not match. */
function statedPayload({ callerHeaders, body }: Outgoing): string | undefined {
  const stated = header(callerHeaders, "x-amz-content-sha256");
  if (stated === undefined) return undefined;
  if (!PAYLOAD_MODE.test(stated)) {
    throw new Refused(
      "bad_request",
      "X-Amz-Content-Sha256 names a way of signing the body that Postern cannot repeat.",
    );
  }
  // A redirect may have dropped the body.
  return body || stated === UNSIGNED ? stated : EMPTY_HASH;
}

/** Removes the agent's signature from the query, and gives what it removed. */
function stripPresigned(request: Outgoing): string {
  const path = withoutQuery(request.path);
  const query = request.path.slice(path.length + 1);
  if (query === "" || !/x-amz-|awsaccesskeyid/i.test(percentDecode(query))) return "";
  const pairs = query.split("&");
  const nameOf = (pair: string): string => percentDecode(pair.split("=", 1)[0] as string).toLowerCase();
  const version2 = pairs.some((pair) => nameOf(pair) === "awsaccesskeyid");
  const signs = (pair: string): boolean =>
    PRESIGNED.test(nameOf(pair)) || (version2 && PRESIGNED_V2.test(nameOf(pair)));
  const kept = pairs.filter((pair) => !signs(pair));
  request.path = kept.length > 0 ? `${path}?${kept.join("&")}` : path;
  return percentDecode(pairs.filter(signs).join("&"));
}
