import { expect, it } from "vitest";
import { Channel } from "../../src/http/channel.ts";
import { inTurn, turnOfRequest } from "../../src/http/turns.ts";

it("does all of an agent's work in order, and another's without waiting for it", async () => {
  const done = [];
  const numbers = Array.from({ length: 100 }, (_, index) => index);
  for (const number of numbers) inTurn("flooder", () => done.push(number));
  setImmediate(() => inTurn("bystander", () => done.push("bystander")));
  await expect.poll(() => done.length).toBe(101);
  expect(done.indexOf("bystander")).toBeLessThan(20);
  expect(done.filter(Number.isInteger)).toEqual(numbers);
});

it("spreads many large bodies over turns of the event loop, and loses no byte", async () => {
  const piece = Buffer.alloc(2 ** 19);
  let read = 0;
  const reading = Array.from({ length: 100 }, async () => {
    const channel = new Channel(() => {});
    for (let i = 0; i < 10; i++) channel.push(piece);
    channel.end();
    while (await channel.read()) read++;
  });
  await new Promise(setImmediate);
  expect(read).toBeLessThan(150);
  await Promise.all(reading);
  expect(read).toBe(1000);
});

it("starts one agent's request ahead of another's crowd, and makes none wait without a crowd", async () => {
  expect(turnOfRequest("alone", 1)).toBeUndefined();
  const started = [];
  const agents = [...Array(1000).fill("crowded"), "other"];
  await Promise.all(agents.map((agent) => turnOfRequest(agent, 1000).then(() => started.push(agent))));
  expect(started.indexOf("other")).toBeLessThan(10);
});
