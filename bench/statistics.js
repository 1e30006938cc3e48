export function percentile(numbers, share) {
  const sorted = Float64Array.from(numbers).sort();
  const rank = share * (sorted.length - 1);
  const below = sorted[Math.floor(rank)];
  return below + (sorted[Math.ceil(rank)] - below) * (rank % 1);
}

export const median = (numbers) => percentile(numbers, 0.5);

export const delays = (milliseconds) => ({ p50Ms: median(milliseconds), p99Ms: percentile(milliseconds, 0.99) });

/** The median of each figure over the rounds, which are kept beside it. */
export function summarise(rounds) {
  const medians = Object.keys(rounds[0]).map((key) => [key, median(rounds.map((round) => round[key]))]);
  return { ...Object.fromEntries(medians), rounds };
}
