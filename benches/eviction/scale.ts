/** Very many mapped tensors, and a very large model. */
import { createPool } from "tensorheap";
import { seededRandom } from "../random.js";
import { mapModel, MIB } from "./workloads.js";

const PINS = 200_000;

/** Nanoseconds per pin, rental and release, with a quarter of `count` tensors resident. */
export function nsPerPin(count: number): number {
  const random = seededRandom(1);
  const sizes = Array.from({ length: count }, () => 64 * Math.ceil(32 * random()));
  const pool = createPool({ maxBytes: sizes.reduce((sum, bytes) => sum + bytes) >> 2 });
  const model = mapModel(pool.root, sizes);
  const rounds = Array.from({ length: 5 }, () => {
    const start = performance.now();
    for (let step = 0; step < PINS; step++) {
      const pin = model[Math.floor(random() * count)].pin();
      pool.free(pool.root.malloc(1024));
      pin.release();
    }
    return ((performance.now() - start) * 1e6) / PINS;
  });
  pool.dispose();
  return Math.min(...rounds.slice(1));
}

/**
 * Reads a file whose every 8 bytes hold their own offset, in bands of 4 MiB, and counts the values
 * that are wrong.
 */
export function wrongValues(modelBytes: number, maxBytes: number): number {
  const file = {
    readSync({ buffer, byteOffset, length }: Uint8Array, offset: number): void {
      const values = new Float64Array(buffer, byteOffset, length / 8);
      for (let at = 0; at < values.length; at++) values[at] = offset + 8 * at;
    },
  };
  const pool = createPool({ maxBytes });
  const shape = [modelBytes / (4 * MIB), (4 * MIB) / 8];
  const model = pool.root.map(file, { offset: 0, dtype: "float64", shape });
  let wrongCount = 0;
  for (let step = 0; step < 2 * shape[0]; step++) {
    const band = step % shape[0];
    const { data, release } = model.rows(band, 1).pin();
    for (let at = 0; at < shape[1]; at++) if (data[at] !== 4 * MIB * band + 8 * at) wrongCount++;
    release();
  }
  pool.dispose();
  return wrongCount;
}
