const NEEDS_ESCAPES = /[^ !#-[\]-~]/;

/** Records have the same few keys each time, so each is quoted once. */
const labels = new Map<string, string>();
const MOST_LABELS = 256;

/** As `JSON.stringify` for plain data, and quicker for records as small as the log's. */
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
    if (item !== undefined) text += (text ? "," : "") + labelOf(key) + toJson(item);
  }
  return `{${text}}`;
}

function labelOf(key: string): string {
  let label = labels.get(key);
  if (!label) {
    label = `${JSON.stringify(key)}:`;
    if (labels.size < MOST_LABELS) labels.set(key, label);
  }
  return label;
}
