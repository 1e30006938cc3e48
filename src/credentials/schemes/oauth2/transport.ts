import * as oauth from "oauth4webapi";
import type { AddressRange } from "../../../rules/types.ts";
import type { OwnCall } from "../index.ts";

export type Transport = oauth.HttpRequestOptions<string, URLSearchParams | undefined>;

/** Options that have oauth4webapi make its requests as Postern's own calls. */
export function transportOver(call: OwnCall, addresses: readonly AddressRange[]): Transport {
  return {
    // The call itself allows plain HTTP only to a loopback address that the record names.
    [oauth.allowInsecureRequests]: true,
    async [oauth.customFetch](url, { method, headers, body }): Promise<Response> {
      const sent = body && Buffer.from(body.toString());
      const answer = await call({ method, url, headers: Object.entries(headers).flat(), body: sent, addresses });
      return new Response(answer.body.length > 0 ? answer.body : null, {
        status: answer.status,
        headers: { "content-type": "application/json" },
      });
    },
  };
}
