const NOT_PRINTABLE_ASCII = /[^ -~]/;
const UNSEEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** Spells out control, bidirectional and invisible characters as JSON would, so that they cannot act or hide. */
export function escapeControls(text: string): string {
  if (!NOT_PRINTABLE_ASCII.test(text)) return text;
  return text.replace(UNSEEN, (found) =>
    found
      .split("")
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)
      .join(""),
  );
}

/** JSON that is also safe on a terminal: `JSON.stringify` leaves C1 controls and bidirectional marks as they are. */
export function safeJson(value: unknown): string {
  return escapeControls(JSON.stringify(value));
}

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

export function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return power > 0 ? `${(bytes / 1024 ** power).toFixed(1)} ${SIZE_UNITS[power]}` : `${bytes} B`;
}
