// A model of the pool's free space, to try a flush's placements on before any is made.
import { GRANULE_BYTES } from "../../base/memories.js";
import { ownerOf } from "../../pool/owners.js";
import type { Pool } from "../../pool/pool.js";

export interface Range {
  start: number;
  end: number;
}

export class FreeSpace {
  /** In address order, and apart from each other. The last has no end. */
  readonly ranges: Range[];

  constructor(ranges: Range[]) {
    this.ranges = ranges.map((range) => ({ ...range }));
  }

  /** What is free in `pool`, without the holes that are smaller than `leastBytes`. */
  static of(pool: Pool, leastBytes: number): FreeSpace {
    const start = Math.max(pool.memory.buffer.byteLength, GRANULE_BYTES);
    const space = new FreeSpace([{ start, end: Infinity }]);
    const idle = (address: number, size: number): void => {
      if (size >= leastBytes || address + size === start) space.release(address, size);
    };
    ownerOf(pool.root).core.gateway.call((raw) => raw.visitIdle({ idle }));
    return space;
  }

  /** Takes the best fit, as the pool would, and returns its address. */
  take(size: number): number {
    const sizeOf = ({ start, end }: Range) => end - start;
    const best = this.ranges.reduceRight((best, range) =>
      size <= sizeOf(range) && sizeOf(range) <= sizeOf(best) ? range : best,
    );
    best.start += size;
    if (best.start === best.end) this.ranges.splice(this.ranges.indexOf(best), 1);
    return best.start - size;
  }

  release(start: number, size: number): void {
    const index = this.ranges.findIndex((range) => range.start > start);
    const [below, above] = [this.ranges[index - 1], this.ranges[index]];
    const [joinsBelow, joinsAbove] = [below?.end === start, above.start === start + size];
    const joined = {
      start: joinsBelow ? below.start : start,
      end: joinsAbove ? above.end : start + size,
    };
    this.ranges.splice(index - Number(joinsBelow), Number(joinsBelow) + Number(joinsAbove), joined);
  }
}
