import { relative } from "node:path";
import { formatEndpoint } from "../rules/endpoint.ts";
import type { Endpoint, Snapshot } from "../rules/types.ts";
import type { ServeOptions } from "./serve.ts";
import { shellWord } from "./variables.ts";

/** Tells a person how to send a request through the proxy that they have just started. */
export function firstRequest({ rules, state }: ServeOptions, snapshot: Snapshot, endpoint: Endpoint): string {
  const fromCheckout = process.env.npm_lifecycle_event === "start";
  const postern = fromCheckout ? ["node", relative(".", process.argv[1] ?? "")] : ["postern"];
  const places = [...(rules ? ["--rules", rules] : []), ...(state ? ["--state", state] : [])];
  const [agent = "default"] = snapshot.agents.keys();
  const env = [...postern, "env", ...places];
  if (snapshot.agents.size > 1) env.push("--agent", agent);
  if (endpoint.port !== snapshot.listen.port) env.push("--proxy", formatEndpoint(endpoint));
  const origins = snapshot.policy.rules.flatMap((rule) => rule.origins.map(({ text }) => text));
  const url = origins.find((origin) => !origin.includes("*")) ?? "https://example.com";
  return `
To send a first request, in another terminal${rules || state ? " in this folder" : ""}:

  eval "$(${command(env)})"
  curl ${command([url])}
  ${command([...postern, "audit", "show", ...places])}
`;
}

function command(words: readonly string[]): string {
  return words.map(shellWord).join(" ");
}
