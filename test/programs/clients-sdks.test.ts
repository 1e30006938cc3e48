import { createRequire } from "node:module";
import { describe, expect, it } from "vitest";
import { findNode, SECRET, startAgent } from "../support/clients.ts";
import { startOrigin } from "../support/index.ts";

const load = (name) => `require(${JSON.stringify(createRequire(import.meta.url).resolve(name))})`;
const event = (data) => `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;

const SDKS = {
  OpenAI: {
    credential: { placeholders: ["OPENAI_API_KEY"] },
    create: `new (${load("openai")}.OpenAI)({ baseURL }).chat.completions.create`,
    textOf: "chunk.choices[0].delta.content",
    chunk: (content) => ({ choices: [{ index: 0, delta: { content } }] }),
    request: { url: "/chat/completions", headers: { authorization: `Bearer ${SECRET}` } },
  },
  Anthropic: {
    credential: { type: "header", name: "x-api-key", placeholders: ["ANTHROPIC_API_KEY"] },
    create: `new (${load("@anthropic-ai/sdk")}.Anthropic)({ baseURL }).messages.create`,
    textOf: "chunk.delta.text",
    chunk: (text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } }),
    request: { url: "/v1/messages", headers: { "x-api-key": SECRET, "anthropic-version": expect.any(String) } },
  },
};

describe.each([20, 24])("on Node %i", (major) => {
  it.each(Object.keys(SDKS))("the %s SDK starts on a placeholder, and gets each event as it is sent", async (name) => {
    const { credential, create, textOf, chunk, request } = SDKS[name];
    // The stream goes on only once the client has reported its first event, so a proxy that held events would hang.
    let stream = null;
    const origin = await startOrigin((req, res) => {
      if (req.url === "/heard") {
        stream.end(event(chunk("two")));
        res.end();
      } else {
        stream = res;
        res.writeHead(200, { "content-type": "text/event-stream" }).write(event(chunk("one")));
      }
    });
    const script = `const baseURL = process.argv[2];
      ${create}({ model: "m", max_tokens: 9, messages: [], stream: true }).then(async (stream) => {
        for await (const chunk of stream) {
          console.log(${textOf});
          if (${textOf} === "one") await fetch(baseURL + "/heard");
        }
      });`;
    const { sh } = await startAgent([origin], { credential, files: { "chat.cjs": script } });

    expect(await sh(await findNode(major), "chat.cjs", origin.url)).toBe("one\ntwo");
    expect(origin.requests).toMatchObject([request, { url: "/heard" }]);
    expect(JSON.stringify(origin.requests)).not.toContain("placeholder");
  });
});
