/**
 * Gives an array's bytes back now, where the engine can. Left to the collector, a decoder's tensors
 * pile up for many steps. The array must be its buffer's only user, and is empty afterwards.
 */
export function discard(array: object): void {
  (array as { buffer?: { transfer?(bytes: number): unknown } }).buffer?.transfer?.(0);
}
