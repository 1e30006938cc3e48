import * as oauth from "oauth4webapi";
import type { DefinitionOf } from "../../../rules/credential-definition.ts";
import type { Transport } from "./transport.ts";

export type Location = Pick<
  DefinitionOf<"oauth2">,
  "tokenUrl" | "issuer" | "resource" | "authorizationUrl" | "deviceUrl"
>;

/** The authorization server's endpoints: as the record gives them, or from metadata. */
export async function findServer(location: Location, transport: Transport): Promise<oauth.AuthorizationServer> {
  const { tokenUrl, issuer, resource } = location;
  if (tokenUrl) {
    return {
      issuer: issuer ?? new URL(tokenUrl).origin,
      token_endpoint: tokenUrl,
      authorization_endpoint: location.authorizationUrl,
      device_authorization_endpoint: location.deviceUrl,
    };
  }
  if (issuer) return serverAt(issuer, transport);
  if (resource) return serverAt(await issuerFor(resource, transport), transport);
  throw new Error("it needs tokenUrl, issuer or resource, as its secret is not a service account's key file");
}

/** RFC 9728. */
async function issuerFor(resource: string, transport: Transport): Promise<string> {
  const url = new URL(resource);
  const response = await oauth.resourceDiscoveryRequest(url, transport);
  const metadata = await checked("resource", response, () => oauth.processResourceDiscoveryResponse(url, response));
  const [issuer] = [metadata.authorization_servers].flat();
  if (typeof issuer === "string" && URL.canParse(issuer)) return issuer;
  throw new Error("the resource's metadata names no authorization server");
}

/** RFC 8414, then OpenID Connect's place. Only a 404 means that there is none: any other failure ends the search. */
async function serverAt(issuer: string, transport: Transport): Promise<oauth.AuthorizationServer> {
  const url = new URL(issuer);
  let response = await oauth.discoveryRequest(url, { ...transport, algorithm: "oauth2" });
  if (response.status === 404) response = await oauth.discoveryRequest(url, { ...transport, algorithm: "oidc" });
  return checked("issuer", response, () => oauth.processDiscoveryResponse(url, response));
}

/** The library's errors carry the body, so they are replaced. */
async function checked<T>(kind: "issuer" | "resource", { status }: Response, read: () => Promise<T>): Promise<T> {
  if (status !== 200) throw new Error(`the request for the ${kind}'s metadata was answered ${status}`);
  try {
    return await read();
  } catch (error) {
    const mismatch = (error as oauth.OperationProcessingError).code === oauth.JSON_ATTRIBUTE_COMPARISON;
    throw new Error(`the ${kind}'s metadata ${mismatch ? `is that of another ${kind}` : "is malformed"}`);
  }
}
