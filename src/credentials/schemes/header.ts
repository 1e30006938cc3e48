import type { Secret } from "../../secrets/secret.ts";
import { headerValue, type Scheme } from "../scheme.ts";

export function headerScheme(name: string, prefix: string, secret: Secret): Scheme {
  const value = prefix + headerValue(secret);
  return {
    headers: [name.toLowerCase()],
    inject(request): void {
      request.headers.push(name, value);
    },
  };
}
