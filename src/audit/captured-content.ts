import { isUtf8 } from "node:buffer";
import { brotliDecompressSync, unzipSync } from "node:zlib";
import { header } from "../http/message.ts";
import type { Capture } from "./capture.ts";

const LARGEST_DECODED = 16 * 1024 * 1024;

/** A body in HAR's terms. */
export interface Content {
  readonly size: number;
  readonly mimeType: string;
  readonly text: string;
  readonly encoding: "base64" | undefined;
  readonly comment: string | undefined;
}

/** A captured body with its content coding undone. One that cannot be decoded is given as it travelled. */
export function contentOf({ headers, body }: Capture["request"]): Content {
  let bytes: Buffer = Buffer.from(body?.base64 ?? "", "base64");
  const coding = header(headers, "content-encoding")?.toLowerCase();
  let comment = body?.whole ? undefined : "only the start was captured";
  try {
    if (coding)
      bytes = (coding === "br" ? brotliDecompressSync : unzipSync)(bytes, { maxOutputLength: LARGEST_DECODED });
  } catch {
    comment ??= "not decoded";
  }
  const encoding = isUtf8(bytes) ? undefined : "base64";
  const size = body?.whole ? bytes.length : (body?.size ?? 0);
  const mimeType = header(headers, "content-type") ?? "x-unknown";
  return { size, mimeType, text: bytes.toString(encoding), encoding, comment };
}
