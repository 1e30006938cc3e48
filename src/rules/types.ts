import type { IPv4, IPv6 } from "ipaddr.js";
import type { CredentialDefinition } from "./credential-definition.ts";
import type { OriginIndex, OriginPattern } from "./origins.ts";
import type { PathMatcher } from "./paths.ts";
import type { Refusal } from "./refusal.ts";
import type { Origin, Target, UrlScheme } from "./target.ts";

export type AddressRange = readonly [network: IPv4 | IPv6, prefixLength: number];

/** Where a request may be dialled. */
export interface AddressPolicy {
  /** Admitted beyond the public addresses. */
  readonly ranges: readonly AddressRange[];
  /** Only `ranges` are admitted, public addresses not: a secret travels in plain text. */
  readonly confined: boolean;
}

export interface Endpoint {
  /** An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
}

/** Paths are absolute. A command runs in `cwd`, the rules file's folder. */
export type SecretSource =
  | { readonly env: string }
  | { readonly file: string }
  | { readonly command: readonly [string, ...string[]]; readonly cwd: string; readonly ttl?: number | undefined }
  | { readonly vault: string };

export type { CredentialDefinition };

export interface AgentDefinition {
  readonly token: SecretSource | undefined;
  readonly from: readonly AddressRange[];
}

/** Sizes are in bytes and times in milliseconds. */
export interface Limits {
  readonly requestHead: number;
  readonly responseHead: number;
  /** For an agent to log in, finish a handshake or finish a request head. */
  readonly handshakeTimeout: number;
  readonly connectTimeout: number;
  readonly responseTimeout: number;
  readonly silenceTimeout: number;
  readonly keptBody: number;
  /** One WebSocket message, or one compressed gRPC message, from an origin whose answers are masked. */
  readonly message: number;
  readonly agentMemory: number;
  readonly processMemory: number;
  /** Also bounds an agent's open exchanges. */
  readonly agentConnections: number;
  readonly anonymousConnections: number;
  readonly refusalsPerSecond: number;
  readonly jarCookies: number;
  readonly cookieSize: number;
}

export interface DnsSettings {
  /** As `dns.Resolver.setServers` takes them. Empty: the system's resolver. */
  readonly servers: readonly string[];
  /** By canonical host name. */
  readonly hosts: ReadonlyMap<string, readonly string[]>;
}

export interface UpstreamProxy {
  readonly origin: Origin;
  /** A `basic` or `bearer` record that no rule uses. */
  readonly credential: string | undefined;
  readonly resolve: "local" | "proxy";
  /** Whether `except` sends this origin directly. */
  bypasses(origin: Origin): boolean;
}

/** What a rule or a `deny` entry matches. A part that is absent matches everything. */
export interface Scope {
  readonly id: string;
  readonly origins: readonly OriginPattern[] | undefined;
  readonly agents: ReadonlySet<string> | undefined;
  readonly methods: ReadonlySet<string> | undefined;
  readonly paths: readonly string[] | undefined;
  readonly matchesPath: PathMatcher | undefined;
}

export interface Rule extends Scope {
  readonly origins: readonly OriginPattern[];
  /** The names of the records that a request may pick from. The first is the default. */
  readonly credentials: readonly string[];
  readonly carriesSecret: boolean;
  readonly callerAuth: boolean;
  readonly intercept: boolean;
  readonly addresses: Readonly<Record<UrlScheme, AddressPolicy>>;
  /** Whether the rule has `redirects`. */
  readonly followsRedirects: boolean;
  /** `origins` holds the text of each pattern. */
  readonly redirects:
    | { readonly origins: ReadonlySet<string>; readonly addresses: AddressPolicy; readonly max: number }
    | undefined;
}

/** The rules and `deny` entries: in the file's order, and by origin. */
export interface Policy {
  readonly rules: readonly Rule[];
  readonly deny: readonly Scope[];
  readonly rulesAt: OriginIndex<Rule>;
  readonly denyAt: OriginIndex<Scope>;
}

/** One rules file, compiled. It never changes: a reload makes another. */
export interface Snapshot {
  /** SHA-256 of `recorded`, in hex. */
  readonly hash: string;
  /** What the audit log keeps: plain JSON that decides the same again, with no secret and no secret's source. */
  readonly recorded: unknown;
  readonly policy: Policy;
  readonly listen: Endpoint;
  readonly agents: ReadonlyMap<string, AgentDefinition>;
  readonly credentials: ReadonlyMap<string, CredentialDefinition>;
  readonly dns: DnsSettings;
  /** `ca` holds absolute paths of PEM files. */
  readonly upstream: { readonly ca: readonly string[]; readonly proxy: UpstreamProxy | undefined };
  readonly limits: Limits;
}

/** All that a decision may depend on, beside the snapshot. */
export interface Facts {
  readonly agent: string;
  /** `CONNECT`, with an empty path, asks to relay a tunnel unopened. */
  readonly method: string;
  readonly target: Target;
  /** Other methods that a header or query parameter asks the server to act on, in upper case. */
  readonly overrides?: readonly string[] | undefined;
  /** The value of `Postern-Credential`. */
  readonly pick?: string | undefined;
  /** For a redirect: its `Location` holds a secret. */
  readonly secretInLocation?: boolean | undefined;
}

/** All that a request may do, fixed when it is decided. A reload cannot change it. */
export interface Grant {
  /** On a redirect, still the rule that the agent's own request matched. */
  readonly rule: Rule;
  readonly method: string;
  readonly target: Target;
  /** The record's name. Once a redirect has dropped it, no later hop has one. */
  readonly credential: string | undefined;
  /** Whether the caller's own credentials pass. Dropped by a redirect like `credential`. */
  readonly callerAuth: boolean;
  readonly addresses: AddressPolicy;
  /** How many redirects led here. */
  readonly redirects: number;
  /** On a redirect, the origin of the agent's own request. */
  readonly home?: Origin;
}

export type Verdict = { readonly allow: Grant } | { readonly refuse: Refusal };
