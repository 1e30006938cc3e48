import { userInfo } from "node:os";
import { type HeldRequest, listHeld, settle } from "../../agents/approvals.ts";
import { formatSize, safeJson } from "../../audit/text.ts";
import type { LocationOptions } from "../locations.ts";
import { formatTime, plain, print, warn } from "../terminal.ts";
import { withState } from "./state.ts";

export async function list(options: LocationOptions & { readonly json?: boolean }): Promise<number> {
  const held = await withState(options, async (state) => listHeld(state));
  if (options.json) await print(held.map(asJson).join(""));
  else if (held.length === 0) warn("No request is waiting for approval.");
  else await print(held.map(asText).join("\n"));
  return 0;
}

export async function answer(
  id: string,
  approved: boolean,
  options: LocationOptions & { readonly by?: string },
): Promise<number> {
  const by = options.by || userName();
  const request = await withState(options, (state) => settle(state, id.trim(), { approved, by }));
  if (!request) {
    warn(`No request "${id}" is waiting: it may have been settled, withdrawn or timed out.`);
    return 1;
  }
  console.log(plain(`${approved ? "Approved" : "Denied"} for ${request.agent}: ${request.method} ${request.url}`));
  return 0;
}

function asJson({ since, deadline, credential, body, ...rest }: HeldRequest): string {
  const times = { since: new Date(since), deadline: new Date(deadline) };
  return `${safeJson({ ...rest, credential: credential ?? null, body: body ?? null, ...times })}\n`;
}

function asText({ id, method, url, headers = [], agent, session, credential, deadline, body }: HeldRequest): string {
  const lines = [
    `${id}  ${method} ${url}`,
    `  agent ${agent}, session ${session}, credential ${credential ?? "none"}, waits until ${formatTime(deadline)}`,
    ...headers.map((line) => `  > ${line}`),
  ];
  if (body) {
    lines.push(`  body ${formatSize(body.size)}, SHA-256 ${body.sha256}`);
    // Behind a bar, so that a body cannot pass for another request.
    lines.push(...body.preview.split("\n").map((line) => `  | ${line}`));
    if (body.truncated) lines.push("  The body goes on: only its start is shown.");
  }
  return `${lines.map(plain).join("\n")}\n`;
}

export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no name.
    return `uid ${process.getuid?.()}`;
  }
}
