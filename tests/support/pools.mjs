// Assertions and fixtures that the tests of the JavaScript API share.
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";

export const KIB = 2 ** 10;
export const MIB = 2 ** 20;
export const GIB = 2 ** 30;
export const PAGE = 64 * KIB;
/** Where the heap starts in a memory that the pool creates. */
export const HEAP_BASE = 8 * MIB;

export const HAS_MEMORY64 = (() => {
  try {
    new WebAssembly.Memory({ address: "i64", initial: 0n });
    return true;
  } catch {
    return false;
  }
})();

/** Lets every pending promise callback run. */
export const settle = setImmediate;

/** "waiting", "granted" or the error's code, once all pending callbacks have run. */
export function stateOf(promise) {
  const outcome = promise.then(
    () => "granted",
    (error) => error.code ?? error,
  );
  return Promise.race([outcome, settle("waiting")]);
}

export const statesOf = (...promises) => Promise.all(promises.map(stateOf));

function checked(code, error) {
  assert.equal(error?.name, "TensorHeapError", `expected ${code}, got ${error?.stack ?? error}`);
  assert.equal(error.code, code, `expected ${code}, got ${error.code}: ${error.message}`);
  return error;
}

/** Asserts that `call` throws a `TensorHeapError` with this code, and returns it. */
export function fails(code, call) {
  try {
    call();
  } catch (error) {
    return checked(code, error);
  }
  assert.fail(`expected ${code} from ${call}`);
}

export async function rejects(code, promise) {
  const error = await promise.then(
    (value) => assert.fail(`expected ${code}, got ${value}`),
    (reason) => reason,
  );
  return checked(code, error);
}

export function liveBlocks(pool) {
  return pool.snapshot().blocks.filter(({ state }) => state === "live");
}

/** As `fails`, and also asserts that no live rental has changed. */
export function refuses(pool, code, call) {
  const before = liveBlocks(pool);
  const error = fails(code, call);
  assert.deepEqual(liveBlocks(pool), before);
  assertBalanced(pool);
  return error;
}

/** Asserts that the statistics agree with each other and with the blocks. */
export function assertBalanced(pool) {
  const { stats, blocks } = pool.snapshot();
  const takenBytes = stats.usedBytes + stats.cachedBytes + stats.mappedBytes;
  assert.equal(takenBytes + stats.freeBytes, stats.capacityBytes);
  assert.ok(stats.liveBytes <= stats.usedBytes && stats.liveBytes <= stats.peakLiveBytes);
  assert.ok(takenBytes <= stats.highWaterBytes);
  assert.ok(stats.highWaterBytes <= stats.capacityBytes);
  const sums = { live: 0, mapped: 0, cached: 0, free: 0 };
  let [end, largestFree] = [0, 0];
  for (const { address, size, state } of blocks) {
    assert.ok(address >= end, `the block at ${address} overlaps the one below`);
    end = address + size;
    sums[state] += size;
    if (state === "free") largestFree = Math.max(largestFree, size);
  }
  assert.ok(end <= pool.memory.buffer.byteLength);
  assert.deepEqual(
    [sums.mapped, sums.cached, sums.free],
    [stats.mappedBytes, stats.cachedBytes, stats.freeBytes],
  );
  // A packed member that was released may leave bytes in a granule that a neighbour still holds.
  assert.ok(sums.live <= stats.usedBytes);
  assert.equal(stats.largestFreeBytes, largestFree);
}

/** Asserts that the pool holds nothing, and that its heap is in one piece again. */
export function assertEmpty(pool) {
  pool.trim();
  assertBalanced(pool);
  const { liveBytes, liveCount, usedBytes, largestFreeBytes, capacityBytes } = pool.stats();
  assert.deepEqual([liveBytes, liveCount, usedBytes], [0, 0, 0]);
  assert.equal(largestFreeBytes, capacityBytes);
}

export function bytesAt(pool, ptr, length) {
  return new Uint8Array(pool.memory.buffer, ptr, length);
}

export function filled(session, bytes, value, options) {
  const tensor = session.empty("uint8", [bytes], options);
  tensor.data.fill(value);
  return tensor;
}

export function assertAll(array, value) {
  assert.ok(array.length > 0, "the array is empty or detached");
  const same = new array.constructor(array.length).fill(value);
  const asBuffer = ({ buffer, byteOffset, byteLength }) =>
    Buffer.from(buffer, byteOffset, byteLength);
  if (asBuffer(array).equals(asBuffer(same))) return;
  const index = array.findIndex((element) => element !== same[0]);
  assert.fail(`element ${index} is ${array[index]}, not ${value}`);
}

export function assertDisjoint(tensors) {
  const sorted = tensors.filter((t) => t.byteLength > 0).sort((a, b) => a.ptr - b.ptr);
  for (let index = 1; index < sorted.length; index++) {
    const [below, above] = [sorted[index - 1], sorted[index]];
    assert.ok(below.ptr + below.byteLength <= above.ptr, `${below} overlaps ${above}`);
  }
}

/** A plan whose buffers are all live at once and lie in order, so that each is a piece. */
export function planOf(...sizes) {
  let size = 0;
  const offsets = sizes.map((bytes) => {
    const offset = size;
    size += Math.ceil(bytes / 64) * 64;
    return offset;
  });
  const buffers = sizes.map((bytes, id) => ({ id, lower: 0, upper: 1, size: bytes }));
  return { version: 1, size, alignment: 64, lowerBound: size, optimal: true, offsets, buffers };
}

/** Every way to rent about `bytes` at once, by name. */
export const RENTALS = {
  empty: (session, bytes, options) => session.empty("uint8", [bytes], options),
  zeros: (session, bytes, options) => session.zeros("uint8", [bytes], options),
  workspace: (session, bytes, options) => session.workspace(bytes, options),
  malloc: (session, bytes, options) => session.malloc(bytes, options),
  contiguous: (session, bytes, options) =>
    session.contiguous([{ dtype: "uint8", shape: [bytes] }], options)[0],
  region: (session, bytes, options) => session.region(bytes, options),
  bind: (session, bytes, options) => session.bind(planOf(bytes), options),
};

/** Makes `memory.grow` throw as an engine's does, whenever `shouldFail(pages)`. */
export function failGrowth(memory, shouldFail = () => true) {
  memory.grow = (pages) => {
    if (Number(pages) > 0 && shouldFail(Number(pages))) throw new RangeError("cannot grow");
    return WebAssembly.Memory.prototype.grow.call(memory, pages);
  };
  return () => delete memory.grow;
}

/** Collects garbage and runs finalizers until `isDone()`, and says whether that came about. */
export async function collectUntil(isDone) {
  for (let round = 0; round < 30; round++) {
    // A WeakRef keeps its target until the end of the job that last read it.
    await settle();
    gc();
    await settle();
    if (isDone()) return true;
  }
  return false;
}
