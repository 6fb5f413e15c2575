/** Generated planning problems. Each is the same on every run. */
import type { PlanBuffer } from "tensorheap";

/** Gives whole numbers in `0..limit`. */
export type Random = (limit: number) => number;

/** Park and Miller's generator. */
export function seeded(seed: number): Random {
  let state = 1 + (((seed + 1) * 1_000_003) % 0x7ffffffe);
  return (limit) => Math.floor(((state = (state * 48271) % 0x7fffffff) / 0x7fffffff) * limit);
}

export function shuffled<T>(items: readonly T[], random: Random): T[] {
  const keyed = items.map((item) => ({ item, key: random(2 ** 30) }));
  return keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
}

export function mirrored(buffers: readonly PlanBuffer[]): PlanBuffer[] {
  return buffers.map(({ lower, upper, size }) => ({ lower: -upper, upper: -lower, size }));
}

/** A strip of `capacity` bytes, cut again and again in time or in size: it fits with no gap. */
export function guillotine(count: number, capacity: number, random: Random): PlanBuffer[] {
  const pieces = [{ lower: 0, upper: 1024, size: 1024 }];
  while (pieces.length < count) {
    const [a, b] = [pieces[random(pieces.length)], pieces[random(pieces.length)]];
    const piece = (a.upper - a.lower) * a.size > (b.upper - b.lower) * b.size ? a : b;
    const { lower, upper, size } = piece;
    if (random(2) === 0 && upper - lower > 1) {
      piece.upper = lower + 1 + random(upper - lower - 1);
      pieces.push({ lower: piece.upper, upper, size });
    } else if (size > 1) {
      piece.size = 1 + random(size - 1);
      pieces.push({ lower, upper, size: size - piece.size });
    }
  }
  return pieces.map((piece) => ({ ...piece, size: (piece.size * capacity) / 1024 }));
}

type Shape = (index: number, count: number, random: Random) => PlanBuffer;

const SHAPES: Record<string, Shape> = {
  /** Each buffer is read by the next op, or one of the next few. */
  chain: (index, _, random) => ({
    lower: index,
    upper: index + 2 + random(4),
    size: 64 * (1 + random(4096)),
  }),
  /** One buffer in ten of the forward pass is kept until its turn in the backward pass. */
  training: (index, count, random) => ({
    lower: index,
    upper:
      index < count / 2 && index % 10 === 0 ? count - index + random(50) : index + 2 + random(8),
    size: 4096 << random(10),
  }),
  /** Both ends are random, so two in three pairs overlap. */
  dense: (_, count, random) => {
    const [a, b] = [random(count), random(count)];
    return { lower: Math.min(a, b), upper: Math.max(a, b) + 1, size: 1 + random(65536) };
  },
};

export const SHAPE_NAMES = Object.keys(SHAPES);

export function large(shape: string, count: number): PlanBuffer[] {
  const random = seeded(count);
  return Array.from({ length: count }, (_, index) => SHAPES[shape](index, count, random));
}
