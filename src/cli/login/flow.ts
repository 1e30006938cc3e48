/** A page for the person to open. A provider's metadata could name a `file:` or `javascript:` URL. */
export function pageUrl(text: unknown): URL {
  const url = URL.parse(String(text));
  const local = url?.protocol === "http:" && /^(?:127\.[\d.]+|localhost|\[::1\])$/.test(url.hostname);
  if (url && (url.protocol === "https:" || local)) return url;
  throw new Error("the provider's login page is not an https URL");
}

/** Of an authorization request's parameters, what the token request repeats (RFC 8707, 2.2). */
export function targetIn({ resource }: Record<string, string>): Record<string, string> {
  return resource ? { resource } : {};
}
