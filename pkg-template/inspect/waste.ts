import type { PoolStats } from "../formats/snapshot.js";

/** Heap that was handed out beyond the most that was ever live: holes, padding and guards. */
export function waste({
  highWaterBytes,
  peakLiveBytes,
}: Pick<PoolStats, "highWaterBytes" | "peakLiveBytes">): {
  bytes: number;
  share: string;
} {
  const bytes = highWaterBytes - peakLiveBytes;
  const percent = peakLiveBytes === 0 ? 0 : (100 * bytes) / peakLiveBytes;
  return { bytes, share: `${percent.toFixed(1)}% over peak live` };
}
