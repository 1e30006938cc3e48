// What it costs to read a body before sending it. The same bytes under a rule with no guard are the baseline.
import { HOST, MiB } from "../lab.js";
import { drain } from "../load/bodies.js";
import { smallClient } from "../load/http1.js";
import { several } from "../load/tunnel.js";
import { nodeOrigin } from "../origins/node.js";

const SMALL = 2048;
const ANSWER = JSON.stringify({ jsonrpc: "2.0", id: 1, result: { content: [] } });
const MCP = { mcp: { tools: ["save_*"] } };

/** Many small objects, since it is keys that cost: one long string would flatter the inspector. */
function filled(bytes, message) {
  const row = { id: 1234, state: "open", title: "The export stops at the second page of results" };
  const room = bytes - JSON.stringify(message([])).length;
  return JSON.stringify(message(Array(Math.floor(room / (JSON.stringify(row).length + 1))).fill(row))).padEnd(bytes);
}

const toolCall = (rows) => ({
  jsonrpc: "2.0",
  id: 1,
  method: "tools/call",
  params: { name: "save_rows", arguments: { rows } },
});

const query = `query Issues($rows: [Row!]) { repository(owner: "acme", name: "site") { ...Open } }
fragment Open on Repository { issues(first: 50, like: $rows) { nodes { number title author { login } } } }`;

function posting(bytes, tunnels, message, guard) {
  const request = () => ({
    method: "POST",
    path: "/api",
    headers: { "Content-Type": "application/json" },
    body: filled(bytes, message),
    bytes: ANSWER.length,
  });
  return {
    origin: (lab) =>
      nodeOrigin(lab, async (incoming, response) => {
        const received = await drain(incoming).catch(() => undefined);
        response.writeHead(received === bytes ? 200 : 400, { "content-length": ANSWER.length }).end(ANSWER);
      }),
    rules: ({ port }) => ({
      rules: [{ origin: `https://${HOST}:${port}`, addresses: ["127.0.0.1"], credential: "api", ...guard }],
    }),
    clients: (route) => several(tunnels, () => smallClient(route, request())),
  };
}

export default [
  { name: "post", about: "2 KiB of JSON up, 64 kept tunnels", ...posting(SMALL, 64, toolCall, {}) },
  { name: "mcp", about: "the same as an inspected tool call", baseline: "post", ...posting(SMALL, 64, toolCall, MCP) },
  {
    name: "mcp-large",
    about: "an inspected tool call of 2 MiB, 4 kept tunnels",
    baseline: "mcp",
    ...posting(2 * MiB, 4, toolCall, MCP),
  },
  {
    name: "graphql",
    about: "an inspected query of 2 KiB with its variables",
    baseline: "post",
    ...posting(SMALL, 64, (rows) => ({ query, variables: { rows } }), { graphql: { fields: ["repository"] } }),
  },
];
