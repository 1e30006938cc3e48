import { type Headers, withoutQuery } from "../http/message.ts";
import { parseTarget } from "../rules/target.ts";
import type { Grant } from "../rules/types.ts";

/** One link with its parameters (RFC 8288, 3). */
const LINK = /<([^<>]*)>([^<]*)/g;
const TO_A_PAGE = /;\s*rel="?(?:first|prev|next|last)\b/i;

/**
 * Points the links to further pages at the path that was asked for, where a server names them by another. This admits
 * nothing: the agent's request for such a page is judged like any other.
 */
export function withPagesOnSamePath(headers: Headers, { target, home = target.origin }: Grant): Headers {
  // The path of a hop to another origin may be a signed one, which the agent has not seen.
  if (target.origin.text !== home.text) return headers;
  const asked = home.text + withoutQuery(target.path).replace(/[<>]/g, encodeURIComponent);
  const repoint = (link: string, url: string, parameters: string): string => {
    const page = parseTarget(url);
    if (page?.origin.text !== home.text || !TO_A_PAGE.test(parameters)) return link;
    return `<${asked}${page.path.slice(withoutQuery(page.path).length)}>${parameters}`;
  };
  return headers.map((text, i) =>
    i % 2 === 1 && headers[i - 1]?.toLowerCase() === "link" ? text.replace(LINK, repoint) : text,
  );
}
