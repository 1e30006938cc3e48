import type { Capture, WithCapture } from "../audit/capture.ts";
import { contentOf } from "../audit/captured-content.ts";
import type { Recorded } from "../audit/exchange.ts";
import type { LogFile } from "../audit/folder.ts";
import { readExchanges } from "../audit/reader.ts";
import { findLog, peekHeader } from "../audit/source.ts";

/** What a page lays out at once. The HAR export has the rest. */
const SHOWN_TEXT = 64 * 1024;

export interface Message {
  readonly name: "Request" | "Response";
  /** One a line. */
  readonly headers: string;
  readonly body: { readonly size: number; readonly text: string | undefined; readonly notes: string[] } | undefined;
}

/** Captures are too large for the catalog, so this one is read from the log again. */
export async function capturedMessages(path: string, { intent }: Recorded, signal: AbortSignal): Promise<Message[]> {
  const log = findLog(path);
  const options = { filter: { id: intent.id, since: intent.time }, captures: true };
  // The chain that holds it began before it, and is most likely the last that did.
  const beganAfter = ([, [first]]: [string, readonly LogFile[]]): boolean =>
    Number(first && peekHeader(first.path)?.header.time) > intent.time;
  const chains = [...log.chains];
  for (const chain of [...chains.filter((each) => !beganAfter(each)).reverse(), ...chains.filter(beganAfter)]) {
    for await (const batch of readExchanges({ ...log, chains: new Map([chain]) }, options)) {
      signal.throwIfAborted();
      const found: WithCapture | undefined = batch.find((exchange) => exchange.intent.id === intent.id);
      if (found) return found.capture ? messagesOf(found.capture) : [];
    }
  }
  return [];
}

function messagesOf({ request, response }: Capture): Message[] {
  return [messageOf("Request", request), ...(response ? [messageOf("Response", response)] : [])];
}

function messageOf(name: Message["name"], message: Capture["request"]): Message {
  const lines = message.headers.flatMap((text, i) => (i % 2 === 0 ? `${text}: ${message.headers[i + 1]}` : []));
  const headers = lines.join("\n");
  if (!message.body) return { name, headers, body: undefined };
  const { size, text, encoding, comment } = contentOf(message);
  const notes = [comment, encoding ? "not text" : text.length > SHOWN_TEXT && "only the start is shown"];
  const shown = encoding ? undefined : text.slice(0, SHOWN_TEXT).replaceAll("\r\n", "\n");
  return { name, headers, body: { size, text: shown, notes: notes.filter((note) => typeof note === "string") } };
}
