import { createHash } from "node:crypto";
import fc from "fast-check";
import { buildSchema, executeSync, parse } from "graphql";
import { expect, it } from "vitest";
import { graphqlFact } from "../../src/inspect/graphql.ts";
import { get, post } from "./requests.ts";

const WRITE = "mutation { read: write }";
const BOTH = "query A { read } mutation B { write }";
const persisted = (text) => ({ persistedQuery: { sha256Hash: createHash("sha256").update(text).digest("hex") } });

it.each([
  ["an alias", post({ query: WRITE, operationName: null, variables: {} })],
  ["operationName", post({ query: BOTH, operationName: "B" })],
  ["fragments in a cycle", post({ query: "mutation { ...A } fragment A on M { ... { write ...A } }" })],
  ["a comment", post({ query: "# query { read }\r\nmutation{write}" })],
  ["a batch", post([{ query: WRITE }, { query: WRITE }])],
  ["GET", get(`/?${new URLSearchParams({ query: BOTH, operationName: "B" })}`)],
  ["application/graphql", post(WRITE, ["Content-Type", "application/graphql"])],
  ["a persisted query with its text", post({ query: WRITE, extensions: persisted(WRITE) })],
])("finds the mutation behind %s", (_, request) => {
  expect(graphqlFact(request)).toEqual({ operations: ["mutation"], fields: ["write"] });
});

it.each([
  [/no query text/, post({ extensions: persisted(WRITE) })],
  [/persisted/, post({ query: "{ read }", extensions: persisted(WRITE) })],
  [/persisted/, get(`/?${new URLSearchParams({ query: "{read}", extensions: JSON.stringify(persisted(WRITE)) })}`)],
  [/not an object/, post({ query: "{ read }", extensions: JSON.stringify(persisted(WRITE)) })],
  [/key other than/, post({ query: "{ read }", documentId: "1" })],
  [/key twice/, post({ query: "{ read }", Query: WRITE })],
  [/exactly one/, post({ query: BOTH })],
  [/exactly one/, post({ query: BOTH, operationName: ["A"] })],
  [/exactly one/, post({ query: "query A { read } mutation A { write }", operationName: "A" })],
  [/fragment twice/, post({ query: "{ ...A } fragment A on Q { a } fragment A on Q { b }" })],
  [/does not define/, post({ query: "{ ...A }" })],
  [/schema/, post({ query: "{ read } type A { a: Int }" })],
  [/line ending/, post({ query: "{ read #\u2028 secret\n}" })],
  [/nested too deep/, post({ query: "{a".repeat(30_000) })],
  [/tokens/, post({ query: `{${"a ".repeat(100_001)}}` })],
  [/beside its body/, post({ query: "{ read }" }, [], { path: "/?query=mutation{write}" })],
  [/repeats/, get("/?query={read}&%71uery=mutation{write}")],
  [/has a ;/, get("/?query={read}%23;query=mutation{write}")],
  [/percent-encoded/, get("/?query={read}%23%u000a")],
  [/only POST/, post({ query: WRITE }, [], { method: "GET", path: "/?query={read}" })],
  [/Content-Type/, post("--a", ["Content-Type", "multipart/form-data; boundary=a"])],
])("doubts a request: %s (%#)", (reason, request) => expect(graphqlFact(request).uninspectable).toMatch(reason));

it("names the operation and the root fields that graphql-js runs", () => {
  const fields = "implements Root { a: Int b: Int c: Int }";
  const schema = buildSchema(`interface Root { a: Int } type Query ${fields} type Mutation ${fields}`);
  const selection = fc.constantFrom("a", "b", "x: c", "c: a", "...F", "...G", "... on Root { z: b }", "... { ...G }");
  const set = fc.array(selection, { minLength: 1, maxLength: 3 }).map((list) => `{ ${list.join(" # c\n")} }`);
  const operation = fc.tuple(fc.constantFrom("query", "mutation"), fc.constantFrom("", "A", "B"), set);
  const operations = fc.array(operation, { minLength: 1, maxLength: 3 });
  let judged = 0;
  const property = fc.property(operations, set, set, fc.constantFrom(undefined, "A"), (list, f, g, operationName) => {
    const query = `${list.flat().join(" ")} fragment F on Root ${f} fragment G on Root ${g}`;
    const fact = graphqlFact(post({ query, operationName }));
    if (fact.uninspectable) return;
    judged++;
    const ran = [];
    const fieldResolver = (_source, _args, _context, info) => ran.push([info.operation.operation, info.fieldName]);
    expect(executeSync({ schema, document: parse(query), operationName, fieldResolver }).errors).toBeUndefined();
    for (const [type, field] of ran) expect([fact.operations, fact.fields.includes(field)]).toEqual([[type], true]);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  expect(judged).toBeGreaterThan(200);
});
