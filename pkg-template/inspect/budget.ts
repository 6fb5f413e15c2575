import type { PoolStats } from "../formats/snapshot.js";
import type { Trace } from "../formats/trace.js";
import { isOutOfMemory, replay } from "./replay.js";

/**
 * A `maxBytes` with which the trace has been replayed to its end, given the accounts of a replay
 * with no limit. The high-water mark nearly always is one, but a limit changes where the heap ends
 * and so may change where a block goes.
 */
export function enoughMaxBytes(trace: Trace, compact: boolean, unlimited: PoolStats): number {
  let maxBytes = unlimited.highWaterBytes;
  for (let stepBytes = 4096; ; stepBytes *= 2) {
    try {
      replay(trace, { compact, maxBytes });
      return maxBytes;
    } catch (error) {
      if (!isOutOfMemory(error) || maxBytes > 2 * unlimited.capacityBytes) throw error;
      maxBytes += stepBytes;
    }
  }
}
