import { hash } from "node:crypto";
import type { DefinitionNode, FragmentDefinitionNode, OperationDefinitionNode } from "graphql";
import { Kind } from "graphql/language/kinds.js";
import { parse } from "graphql/language/parser.js";
import type { GraphqlFact } from "../rules/types.ts";
import { type JsonObject, looseMember, messagesIn, parseUnambiguous } from "./json.ts";
import { codingOf, Doubt, factOrDoubt, mediaTypeOf, namesOf, queryOf, textOf, type WholeRequest } from "./request.ts";

const PARAMETERS = ["query", "operationName", "variables", "extensions"];
/** For a whole batch: parsing holds up every other request. */
const MOST_TOKENS = 100_000;
/** Parsers disagree on whether these end a comment. */
const ODD_LINE_END = /\r(?!\n)|[\0\v\f\x85\u2028\u2029]/;

/** The operations that a GraphQL request would run. A field counts even if a directive might skip it. */
export function graphqlFact(request: WholeRequest): GraphqlFact {
  return factOrDoubt(() => {
    const operations = new Set<string>();
    const fields = new Set<string>();
    const batch = batchOf(request);
    for (const parameters of batch) {
      const definitions = parseDocument(documentOf(parameters), Math.floor(MOST_TOKENS / batch.length));
      const operation = chooseOperation(definitions, parameters.operationName);
      operations.add(operation.operation);
      for (const field of rootFields(operation, definitions)) fields.add(field);
    }
    return { operations: [...operations], fields: namesOf(fields) };
  });
}

function batchOf(request: WholeRequest): JsonObject[] {
  const { method, body } = request;
  const query = queryOf(request);
  if ((method === "GET" || method === "HEAD") && body.length === 0) return messagesIn(readQuery(query), PARAMETERS);
  if (method !== "POST") throw new Doubt("GraphQL uses only POST, and GET with no body");
  // Some servers prefer the query string to the body, under names of their own.
  if (query) throw new Doubt("it has a query string beside its body");
  const type = mediaTypeOf(request);
  if (type === "application/json") return messagesIn(parseUnambiguous(textOf(request)), PARAMETERS);
  if (type === "application/graphql" && !codingOf(request)) return [{ query: textOf(request) }];
  throw new Doubt("its Content-Type is not application/json, or application/graphql with no compression");
}

function readQuery(query: string): JsonObject {
  const pairs = [...new URLSearchParams(query)];
  const parameters: Record<string, unknown> = Object.fromEntries(pairs);
  if (query.includes(";") || Object.keys(parameters).length < pairs.length) {
    throw new Doubt("its query string repeats a parameter, or has a ; that is not escaped");
  }
  if (/%(?![0-9a-f]{2})/i.test(query) || pairs.some(([, value]) => value.includes("\ufffd"))) {
    throw new Doubt("its query string is not percent-encoded UTF-8");
  }
  if (parameters.extensions) parameters.extensions = parseUnambiguous(String(parameters.extensions));
  return parameters;
}

function documentOf({ query, extensions }: JsonObject): string {
  if (typeof query !== "string") throw new Doubt("it has no query text, as with a persisted query");
  if (ODD_LINE_END.test(query)) throw new Doubt("its query has a line ending other than LF or CRLF");
  // Some servers parse a string here as JSON again.
  if (extensions && typeof extensions !== "object") throw new Doubt("its extensions are not an object");
  const persisted = looseMember(extensions, "persistedQuery");
  if (persisted && looseMember(persisted, "sha256Hash") !== hash("sha256", query)) {
    throw new Doubt("it names a persisted query other than the text that it has");
  }
  return query;
}

function parseDocument(text: string, maxTokens: number): readonly DefinitionNode[] {
  try {
    return parse(text, { noLocation: true, maxTokens }).definitions;
  } catch {
    throw new Doubt(`its query is not valid GraphQL, is nested too deep, or has over ${maxTokens} tokens`);
  }
}

function chooseOperation(definitions: readonly DefinitionNode[], name: unknown): OperationDefinitionNode {
  const operations = definitions.filter((definition) => definition.kind === Kind.OPERATION_DEFINITION);
  const isUnnamed = name === undefined || name === null || name === "";
  const [chosen, another] = isUnnamed ? operations : operations.filter((it) => it.name?.value === name);
  if (!chosen || another) throw new Doubt("its operationName does not pick exactly one operation");
  return chosen;
}

function* rootFields(operation: OperationDefinitionNode, definitions: readonly DefinitionNode[]): Generator<string> {
  const fragments = fragmentsOf(definitions);
  // A set takes in each fragment once, however often it is spread, and in a cycle too.
  const selectionSets = new Set([operation.selectionSet]);
  for (const { selections } of selectionSets) {
    for (const selection of selections) {
      if (selection.kind === Kind.FIELD) {
        yield selection.name.value;
        continue;
      }
      const fragment = selection.kind === Kind.INLINE_FRAGMENT ? selection : fragments.get(selection.name.value);
      if (!fragment) throw new Doubt("its query spreads a fragment that it does not define");
      selectionSets.add(fragment.selectionSet);
    }
  }
}

function fragmentsOf(definitions: readonly DefinitionNode[]): Map<string, FragmentDefinitionNode> {
  const fragments = new Map<string, FragmentDefinitionNode>();
  for (const definition of definitions) {
    if (definition.kind === Kind.OPERATION_DEFINITION) continue;
    if (definition.kind !== Kind.FRAGMENT_DEFINITION) throw new Doubt("its query defines part of a schema");
    if (fragments.has(definition.name.value)) throw new Doubt("its query defines a fragment twice");
    fragments.set(definition.name.value, definition);
  }
  return fragments;
}
