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
  /** A request body, or one MCP reply or event, that a rule inspects. */
  readonly inspectedBody: number;
  readonly capturedBody: number;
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

export interface Approvals {
  readonly timeout: number;
  /** Text is the URL itself. Its path may be a secret all the same. */
  readonly webhook: { readonly url: SecretSource | string; readonly addresses: AddressPolicy } | undefined;
}

/** What is left to do for a request that has passed its guards' checks. */
export interface Guards {
  readonly addLabels: readonly string[];
  /** The session has none of these now. If it gains one, the exchange must end. */
  readonly refuseLabels: readonly string[];
  readonly approve: boolean;
  readonly limits: readonly { readonly rule: string; readonly requests: number; readonly per: number }[];
  readonly mcp: { readonly rule: string; readonly allowsTool: (name: string) => boolean } | undefined;
}

/** One rule's guards, with what deciding checks. */
export interface RuleGuards extends Guards {
  readonly rule: string;
  /** What it lets a body ask for, by key, as the file has it. */
  readonly written: Readonly<Record<string, readonly string[] | undefined>>;
  readonly mcp: (Guards["mcp"] & { readonly allowsMethod: (name: string) => boolean }) | undefined;
  readonly graphql:
    | { readonly operations: readonly string[]; readonly allowsField: (name: string) => boolean }
    | undefined;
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
  readonly guards: RuleGuards | undefined;
  /** Only a guarded rule with `paths` has it. */
  readonly matchesAnyReading: PathMatcher | undefined;
  readonly capture: boolean;
  readonly pagesOnSamePath: boolean;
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
  readonly admin: Endpoint | undefined;
  readonly cluster: { readonly url: SecretSource } | undefined;
  /** Without `retention`, files are kept for ever. */
  readonly audit: { readonly maxFileSize: number; readonly retention: number | undefined };
  readonly approvals: Approvals;
  readonly agents: ReadonlyMap<string, AgentDefinition>;
  readonly credentials: ReadonlyMap<string, CredentialDefinition>;
  readonly dns: DnsSettings;
  /** `ca` holds absolute paths of PEM files. */
  readonly upstream: { readonly ca: readonly string[]; readonly proxy: UpstreamProxy | undefined };
  readonly limits: Limits;
}

/** The reason is Postern's own phrase, and quotes nothing from the request. */
export interface Uninspectable {
  readonly uninspectable: string;
}

/** Each distinct method in an MCP request, and each tool that it calls. A stream or a client's reply has neither. */
export type McpFact = Uninspectable | { readonly methods: readonly string[]; readonly tools: readonly string[] };

/** The distinct types and root fields of the operations that a GraphQL request would run. */
export type GraphqlFact =
  Uninspectable | { readonly operations: readonly string[]; readonly fields: readonly string[] };

/** The facts that cost something to fetch, so that `decide()` asks for them. */
export type FactName = "labels" | "mcp" | "graphql";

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
  readonly websocket?: true | undefined;
  /** All of the session's labels. */
  readonly labels?: readonly string[] | undefined;
  readonly mcp?: McpFact | undefined;
  readonly graphql?: GraphqlFact | undefined;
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
  /** On a redirect, joined with those of the first rule that matches the hop. */
  readonly guards: Guards | undefined;
  readonly capture: boolean;
  /** How many redirects led here. */
  readonly redirects: number;
  /** On a redirect, the origin of the agent's own request. */
  readonly home?: Origin;
}

export type Verdict = { readonly allow: Grant } | { readonly refuse: Refusal } | { readonly need: FactName };
