const NEEDS_ESCAPES = /[^ !#-[\]-~]/;

/**
 * As `JSON.stringify`, in half the time for records as small as the log's. The keys must need no escapes, and the
 * values must be plain data.
 */
export function toJson(value: unknown): string {
  if (typeof value === "string") return NEEDS_ESCAPES.test(value) ? JSON.stringify(value) : `"${value}"`;
  if (typeof value !== "object" || value === null) return `${value}`;
  let text = "";
  if (Array.isArray(value)) {
    for (const item of value) text += text ? `,${toJson(item)}` : toJson(item);
    return `[${text}]`;
  }
  for (const key in value) {
    const item = (value as Record<string, unknown>)[key];
    if (item !== undefined) text += `${text ? ',"' : '"'}${key}":${toJson(item)}`;
  }
  return `{${text}}`;
}
