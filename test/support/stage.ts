import { beforeEach } from "vitest";
import { startOrigin } from "./origin.ts";
import { startProxy } from "./proxy.ts";

export const KEY = "sk-live/9f8e7d+6c5b4a=3210?zyx";
export const STARS = "*".repeat(KEY.length);

const reused = [];
beforeEach(() => {
  for (const origin of reused) origin.requests.length = 0;
});

/** An origin for a whole file. Each test sets its `handle(req, res, seen)`, and starts with no `requests`. */
export async function startSharedOrigin(options = {}) {
  const origin = await startOrigin((...args) => origin.handle(...args), options);
  reused.push(origin);
  return origin;
}

/** A proxy whose record `key` is the bearer token `KEY`. */
export function startKeyedProxy(rules, more = {}) {
  return startProxy({ rules: keyedRules(rules, more), env: { KEY } });
}

export function keyedRules(rules, more = {}) {
  return { ...more, credentials: { key: { type: "bearer", secret: { env: "KEY" } }, ...more.credentials }, rules };
}
