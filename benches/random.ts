/** Numbers from 0 up to 1, the same in every run. */
export function seededRandom(seed: number): () => number {
  return () => (seed = (Math.imul(seed, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32;
}
