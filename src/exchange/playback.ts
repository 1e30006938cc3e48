import { randomUUID } from "node:crypto";
import { open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { LRUCache } from "lru-cache";
import type { Capture, WithCapture } from "../audit/capture.ts";
import { Channel } from "../http/channel.ts";
import type { Response } from "../http/message.ts";
import { piecesOf } from "../http/pieces.ts";
import { Refused } from "../rules/refusal.ts";
import { urlOf } from "../rules/target.ts";
import type { Grant } from "../rules/types.ts";
import type { Hop } from "./hop.ts";
import type { Passage } from "./passage.ts";
import type { OpenSender } from "./sender.ts";

type Answer = NonNullable<Capture["response"]>;

/** Where an answer lies in the spool. */
type Place = readonly [offset: number, length: number];

export interface Playback {
  /** Takes the place of the live sender, so nothing reads a secret or opens a connection. */
  readonly openSender: OpenSender;
  readonly exchanges: number;
}

/** Indexes the captured exchanges of a log. The answers wait in a nameless file, so a long recording needs no memory. */
export async function loadPlayback(batches: AsyncIterable<WithCapture[]>): Promise<Playback> {
  const path = join(tmpdir(), `postern-playback-${randomUUID()}`);
  const spool = await open(path, "wx+", 0o600);
  await rm(path);
  const places = new Map<string, Place[]>();
  let [size, exchanges] = [0, 0];
  for await (const batch of batches) {
    const answers: Buffer[] = [];
    for (const { intent, outcome, capture } of batch) {
      if (!capture?.response || capture.response.status === 101 || !outcome?.calls.some((call) => call.sent)) continue;
      const bytes = Buffer.from(JSON.stringify(capture.response));
      const key = keyOf(intent.agent, intent.credential, intent.method, intent.url, outcome.body?.sha256);
      const earlier = places.get(key) ?? [];
      places.set(key, earlier);
      earlier.push([size, bytes.length]);
      answers.push(bytes);
      size += bytes.length;
      exchanges++;
    }
    await spool.writeFile(Buffer.concat(answers));
  }

  /** Each session hears the answers to a repeated request in their order, and then the last one again. */
  const heard = new LRUCache<string, number>({ max: 65_536 });
  async function answer({ gateway, request, journal }: Passage, grant: Grant, { upload }: Hop): Promise<Response> {
    const call = journal.call();
    if (request.wire === "websocket" || request.wire === "tunnel")
      throw notRecorded("WebSockets and tunnels never are");
    if (upload) for await (const _ of piecesOf(upload.open()));
    const url = gateway.redactor.url(urlOf(grant.target), []);
    const key = keyOf(
      request.caller.agent,
      grant.credential,
      grant.method,
      url,
      upload?.size ? upload.sha256() : undefined,
    );
    const turn = heard.get(`${request.caller.session} ${key}`) ?? 0;
    const [offset, length] = places.get(key)?.[turn] ?? places.get(key)?.at(-1) ?? [];
    if (length === undefined) throw notRecorded("no exchange has this agent, method, URL and body");
    heard.set(`${request.caller.session} ${key}`, turn + 1);
    const { buffer } = await spool.read(Buffer.alloc(length), 0, length, offset);
    const response = responseOf(JSON.parse(buffer.toString()));
    call.status = response.status;
    return response;
  }

  const openSender: OpenSender = (passage) => ({
    send: (grant, hop) => answer(passage, grant, hop),
    challenged: async () => false,
  });
  return { openSender, exchanges };
}

/** A masked value matches any other: its fingerprint depends on a key that the responder may not have. */
function keyOf(...[agent, credential, method, url, body]: (string | undefined)[]): string {
  return JSON.stringify([agent, credential, method, url?.replace(/\[masked:\d+:[0-9a-f]+\]/g, "[masked]"), body]);
}

function responseOf({ status, statusText, headers, body, trailers }: Answer): Response {
  if (!body) return { status, statusText, headers, body: undefined };
  const channel = new Channel(() => {});
  channel.push(Buffer.from(body.base64, "base64"));
  if (body.whole) channel.end(trailers);
  else channel.fail(notRecorded("only the start of its answer is"));
  return { status, statusText, headers, body: channel };
}

function notRecorded(why: string): Refused {
  return new Refused("denied", `Postern is playing a recording back, and this request is not in it: ${why}.`);
}
