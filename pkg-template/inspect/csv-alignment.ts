/** A planned CSV does not record `--alignment`, but its offsets give much of it away. */
import type { Row } from "./csv-read.js";

const LARGEST_ALIGNMENT = 65536;

/**
 * The powers of two that the rows may have been planned with, in rising order. They divide every
 * offset, and explain the most offsets as the end of another buffer, rounded up. So 1 is among them
 * unless the offsets show padding.
 */
export function possibleAlignments(rows: readonly Row[], offsets: readonly number[]): number[] {
  const ends = rows.map(({ size }, index) => offsets[index]! + size);
  const startsAtAnEnd = (alignment: number) => {
    const padded = new Set(ends.map((end) => Math.ceil(end / alignment) * alignment));
    return (index: number) => padded.has(offsets[index]!);
  };
  // A row that has an alignment of its own is padded whatever the flag was.
  const telling = [...rows.keys()].filter((index) => (rows[index]!.alignment ?? 1) === 1);

  let best = { count: -1, alignments: [1] };
  for (let alignment = 1; alignment <= LARGEST_ALIGNMENT; alignment *= 2) {
    if (offsets.some((offset) => offset % alignment !== 0)) break;
    const count = telling.filter(startsAtAnEnd(alignment)).length;
    if (count > best.count) best = { count, alignments: [] };
    if (count === best.count) best.alignments.push(alignment);
  }
  return best.alignments;
}
