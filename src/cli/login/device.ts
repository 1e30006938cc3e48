import { setTimeout as sleep } from "node:timers/promises";
import * as oauth from "oauth4webapi";
import { type Client, requestToken } from "../../credentials/schemes/oauth2/client.ts";
import { type Fields, grantedIn, TokenRefused } from "../../credentials/schemes/token.ts";
import { UsageError } from "../errors.ts";
import { plain } from "../terminal.ts";
import { pageUrl, targetIn } from "./flow.ts";

const GRANT = "urn:ietf:params:oauth:grant-type:device_code";
const USUAL_INTERVAL_SECONDS = 5;
const LONGEST_WAIT_SECONDS = 30 * 60;

/** RFC 8628. */
export async function deviceFlow(client: Client, parameters: Record<string, string>): Promise<Fields> {
  const { server, identity, authentication, transport } = client;
  if (!server.device_authorization_endpoint) {
    throw new UsageError('no device endpoint is known. Give the record "deviceUrl", or leave out --device');
  }
  const response = await oauth.deviceAuthorizationRequest(server, identity, authentication, parameters, transport);
  const offer = grantedIn({ status: response.status, body: Buffer.from(await response.arrayBuffer()) });
  const { device_code, user_code } = offer;
  if (typeof device_code !== "string" || typeof user_code !== "string")
    throw new Error("the provider gave no device code");
  // Google's name for it is from a draft.
  const page = pageUrl(offer.verification_uri ?? offer.verification_url);
  console.log(`On any device, open\n\n  ${page.href}\n\nand enter the code ${plain(user_code)}\n`);

  const deadline = Date.now() + 1000 * Math.min(Number(offer.expires_in) || Infinity, LONGEST_WAIT_SECONDS);
  let interval = Math.max(1, Number(offer.interval) || USUAL_INTERVAL_SECONDS);
  while (Date.now() + interval * 1000 < deadline) {
    await sleep(interval * 1000);
    try {
      return await requestToken(client, GRANT, { ...targetIn(parameters), device_code });
    } catch (error) {
      const code = error instanceof TokenRefused ? error.code : undefined;
      if (code === "slow_down") interval += USUAL_INTERVAL_SECONDS;
      else if (code !== "authorization_pending") throw error;
    }
  }
  throw new Error("the code expired before it was entered");
}
