import type { Secret } from "../../secrets/secret.ts";
import type { Scheme } from "../scheme.ts";

export function queryScheme(name: string, secret: Secret): Scheme {
  const parameter = `${encodeURIComponent(name)}=${encodeURIComponent(secret.reveal())}`;
  return {
    headers: [],
    parameters: [name],
    inject(request): void {
      const separator = !request.path.includes("?")
        ? "?"
        : request.path.indexOf("?") === request.path.length - 1
          ? ""
          : "&";
      request.path += separator + parameter;
    },
  };
}
