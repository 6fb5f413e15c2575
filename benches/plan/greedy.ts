import type { PlanBuffer } from "tensorheap";

/**
 * The size that TFLite-style greedy planning needs: largest first, each buffer into the smallest
 * gap that fits it among the placed ones that are live with it. It is quadratic.
 */
export function greedySize(buffers: readonly PlanBuffer[]): number {
  const byOffset: { lower: number; upper: number; start: number; end: number }[] = [];
  let total = 0;
  for (const { lower, upper, size } of buffers.toSorted(
    (a, b) => b.size - a.size || a.lower - b.lower,
  )) {
    let top = 0;
    let best = { start: -1, room: Infinity };
    for (const other of byOffset) {
      if (other.upper <= lower || upper <= other.lower) continue;
      const room = other.start - top;
      if (room >= size && room < best.room) best = { start: top, room };
      top = Math.max(top, other.end);
    }
    const start = best.start < 0 ? top : best.start;
    const at = byOffset.findLastIndex((other) => other.start <= start) + 1;
    byOffset.splice(at, 0, { lower, upper, start, end: start + size });
    total = Math.max(total, start + size);
  }
  return total;
}
