/** A sliding window, as JSON: buckets of events, oldest first. A bucket lasts as long as its newest event. */
type Bucket = [first: number, last: number, events: number];

const BUCKETS = 32;

/** The milliseconds until one more event fits. It errs towards waiting, by at most a 32nd of the window. */
export function waitIn(stored: string | undefined, now: number, limit: number, window: number): number {
  let events = 0;
  for (const [, last, count] of liveBuckets(stored, now, window).reverse()) {
    events += count;
    if (events >= limit) return last + window - now;
  }
  return 0;
}

export function withEvent(stored: string | undefined, now: number, window: number): string {
  const buckets = liveBuckets(stored, now, window);
  const newest = buckets.at(-1);
  if (newest && now - newest[0] < window / BUCKETS) {
    newest[1] = Math.max(newest[1], now);
    newest[2]++;
  } else buckets.push([now, now, 1]);
  return JSON.stringify(buckets);
}

function liveBuckets(stored: string | undefined, now: number, window: number): Bucket[] {
  const buckets: Bucket[] = JSON.parse(stored ?? "[]");
  return buckets.filter(([, last]) => last + window > now);
}
