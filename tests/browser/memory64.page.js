import { createPool, viewOf } from "tensorheap";

const GIB = 2 ** 30;

function roundTrip(shared) {
  const pool = createPool({ memory64: true, shared });
  const large = pool.root.empty("float32", [GIB + 16]);
  const above = pool.root.from(new Float64Array([1.5, 2.5]), [2], { guard: true });
  large.data[GIB + 15] = 3;
  const result = {
    isAbove: above.ptr > 4 * GIB,
    values: [...viewOf(pool.memory, above)],
    last: new Float32Array(pool.memory.buffer, large.ptr + 4 * GIB + 60, 1)[0],
    liveBytes: pool.stats().liveBytes,
  };
  pool.free(pool.root.malloc(11 * GIB));
  try {
    pool.root.malloc(12 * GIB);
  } catch (error) {
    result.pastTheLimit = error.code;
  }
  pool.dispose();
  return result;
}

export default () => [false, true].map(roundTrip);
