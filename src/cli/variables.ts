import { join } from "node:path";
import { CLIENT_FILES } from "../ca/client-files.ts";
import { formatEndpoint } from "../rules/endpoint.ts";
import type { Endpoint } from "../rules/types.ts";
import { PLACEHOLDER } from "../secrets/secret.ts";

export type Variables = Record<string, string>;

/** Postern as an agent sees it. */
export interface ClientSetup {
  readonly proxy: Endpoint;
  readonly agent: string;
  readonly token: string;
  /** The absolute path at which the agent finds `certs/`. */
  readonly certsAt: string;
  /** Variables that SDKs want to find a key in. */
  readonly placeholders: readonly string[];
}

/** These hold lists of options, to which a user may have added others. */
export const OPTION_LISTS = ["NODE_OPTIONS", "JAVA_TOOL_OPTIONS"] as const;

// A client's own variable is set too where it, or a settings file, would otherwise win over the common one.
const PROXY_URL = [
  "HTTP_PROXY",
  "HTTPS_PROXY",
  "ALL_PROXY",
  "http_proxy",
  "https_proxy",
  "all_proxy",
  "grpc_proxy",
  "npm_config_proxy",
  "npm_config_https_proxy",
  "PIP_PROXY",
  "CARGO_HTTP_PROXY",
];
const EXCEPTIONS = ["NO_PROXY", "no_proxy", "no_grpc_proxy"];
const BUNDLE = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "REQUESTS_CA_BUNDLE",
  "HTTPLIB2_CA_CERTS",
  "PIP_CERT",
  "npm_config_cafile",
  "CARGO_HTTP_CAINFO",
  "AWS_CA_BUNDLE",
  "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
  "NIX_SSL_CERT_FILE",
  // Not the CA alone: this replaces a value that may have added a company's roots.
  "NODE_EXTRA_CA_CERTS",
];

/** The environment that sends common clients through the proxy, and has them trust its CA. */
export function clientVariables({ proxy, agent, token, certsAt, placeholders }: ClientSetup): Variables {
  const each = (names: readonly string[], value: string): Variables =>
    Object.fromEntries(names.map((name) => [name, value]));
  return {
    ...each(placeholders, PLACEHOLDER),
    ...each(PROXY_URL, `http://${encodeURIComponent(agent)}:${token}@${formatEndpoint(proxy)}`),
    ...each(EXCEPTIONS, ""),
    ...each(BUNDLE, join(certsAt, CLIENT_FILES.bundle)),
    // Spares git a first try without the login.
    GIT_HTTP_PROXY_AUTHMETHOD: "basic",
    // Unlike WGETRC, this leaves the user's own settings in force, and may name a file that is not there.
    SYSTEM_WGETRC: join(certsAt, CLIENT_FILES.wgetrc(certsAt)),
    NODE_USE_ENV_PROXY: "1",
    NODE_OPTIONS: `--require=${nodeWord(join(certsAt, CLIENT_FILES.nodePreload))}`,
    JAVA_TOOL_OPTIONS: javaOptions(proxy, certsAt),
  };
}

/** Quotes text as one word for a POSIX shell. */
export function shellWord(text: string): string {
  return /^[\w/.:@=+-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}

function nodeWord(text: string): string {
  return /[\s"\\]/.test(text) ? `"${text.replace(/["\\]/g, "\\$&")}"` : text;
}

// No token goes here: Java prints these options when it starts, and would not log in with one.
function javaOptions({ host, port }: Endpoint, certsAt: string): string {
  return [
    ...["http", "https"].map((scheme) => `-D${scheme}.proxyHost=${host} -D${scheme}.proxyPort=${port}`),
    "-Dhttp.nonProxyHosts=",
    // The JVM reads quotes as a shell does.
    `-Djavax.net.ssl.trustStore=${shellWord(join(certsAt, CLIENT_FILES.javaTrustStore))}`,
    "-Djavax.net.ssl.trustStoreType=PKCS12",
  ].join(" ");
}
