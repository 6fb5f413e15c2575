import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { createPool, viewOf } from "tensorheap";
import {
  assertAll,
  assertBalanced,
  assertDisjoint,
  assertEmpty,
  bytesAt,
  fails,
  filled,
  MIB,
  PAGE,
  refuses,
  RENTALS,
} from "../support/pools.mjs";

const ARRAYS = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
};

function assertDead(tensor, session) {
  assert.equal(tensor.released, true);
  for (const use of [
    () => tensor.ptr,
    () => tensor.data,
    () => tensor.copy(),
    () => tensor.refCount,
    () => tensor.retain(),
    () => tensor.release(),
    () => tensor.setRefCount(1),
    () => tensor.moveTo(session),
    () => tensor.view("uint8", [0]),
    () => tensor.resize([1]),
    () => tensor.pin(),
  ]) {
    fails("USE_AFTER_RELEASE", use);
  }
  tensor[Symbol.dispose]();
}

test("each dtype has its typed array, over the pool's bytes", () => {
  const pool = createPool();
  for (const [dtype, View] of Object.entries(ARRAYS)) {
    const tensor = pool.root.empty(dtype, [2, 3], { label: "x" });
    const { data, shape, byteLength, label, refCount, released } = tensor;
    assert.deepEqual(
      [tensor.dtype, shape, byteLength, label, refCount, released],
      [dtype, [2, 3], 6 * View.BYTES_PER_ELEMENT, "x", 1, false],
    );
    assert.deepEqual([data.constructor, data.length, data.byteOffset], [View, 6, tensor.ptr]);
    assert.equal(data.buffer, pool.memory.buffer);
    assert.equal(tensor.ptr % 64, 0);
    tensor.release();
  }
});

test("[] is a scalar, and a dimension may be 0", () => {
  const pool = createPool();
  assert.equal(pool.root.zeros("float64", []).data.length, 1);
  for (const shape of [[0], [3, 0, 5], [2 ** 40, 2 ** 40, 0]]) {
    const tensor = pool.root.zeros("float32", shape);
    assert.deepEqual([tensor.shape, tensor.byteLength], [shape, 0]);
    assert.deepEqual([tensor.data, tensor.copy()], [new Float32Array(), new Float32Array()]);
    tensor.release();
  }
  assert.equal(pool.stats().liveCount, 1);
});

test("a shape cannot be changed from outside", () => {
  const shape = [2, 3];
  const tensor = createPool().root.empty("uint8", shape);
  shape[0] = 1000;
  Reflect.set(tensor.shape, 1, 1000);
  assert.deepEqual([tensor.shape, tensor.data.length], [[2, 3], 6]);
});

test("bad dtypes, shapes and options are INVALID_ARGUMENT", () => {
  const pool = createPool();
  for (const dtype of ["Float32", "string", "constructor", "__proto__", undefined, Float32Array]) {
    refuses(pool, "INVALID_ARGUMENT", () => pool.root.empty(dtype, [1]));
  }
  for (const shape of [
    undefined,
    4,
    "4",
    [-1],
    [1.5],
    [NaN],
    [Infinity],
    ["1"],
    [1n],
    [[1]],
    Array(2),
    [0, -1],
    [-2, -2],
  ]) {
    refuses(pool, "INVALID_ARGUMENT", () => pool.root.empty("uint8", shape));
  }
  const alignments = [0, 3, 96, -64, 0.5, NaN, Infinity, "64"].map((alignment) => ({ alignment }));
  for (const options of [null, "label", { label: 1 }, { guard: 1 }, ...alignments]) {
    for (const rent of Object.values(RENTALS)) {
      refuses(pool, "INVALID_ARGUMENT", () => rent(pool.root, 1, options));
    }
  }
});

test("alignment is any power of two, and never under 64", () => {
  const pool = createPool();
  const tensors = [];
  for (let alignment = 1; alignment <= 4 * MIB; alignment *= 2) {
    for (const guard of [false, true]) {
      tensors.push(pool.root.empty("uint8", [3], { alignment, guard }));
      assert.equal(tensors.at(-1).ptr % Math.max(alignment, 64), 0);
    }
  }
  assertDisjoint(tensors);
  for (const tensor of tensors) tensor.release();
  assertEmpty(pool);
});

test("zeros clears reused bytes, and bytes that a stray write reached", () => {
  const pool = createPool({ initialBytes: PAGE });
  filled(pool.root, 1000, 255).release();
  bytesAt(pool, 2000, 100).fill(255);
  assertAll(pool.root.zeros("float32", [1000]).data, 0);
});

test("from copies any typed array, and takes its dtype", () => {
  const { root } = createPool();
  for (const [dtype, View] of Object.entries(ARRAYS)) {
    if (["float16", "bfloat16", "bool"].includes(dtype)) continue;
    const source = View.from([9, 1, 2, 3, 4], dtype.includes("int64") ? BigInt : Number).subarray(
      1,
    );
    const tensor = root.from(source, [2, 2], { label: "in" });
    assert.deepEqual(
      [tensor.dtype, tensor.shape, tensor.label, tensor.data],
      [dtype, [2, 2], "in", source],
    );
    source.reverse();
    assert.notDeepEqual(tensor.data, source);
  }
  for (const source of [
    Buffer.from([1, 2]),
    new Uint8ClampedArray([1, 2]),
    runInNewContext("new Uint8Array([1, 2])"),
  ]) {
    const tensor = root.from(source);
    assert.deepEqual([tensor.dtype, tensor.shape, [...tensor.data]], ["uint8", [2], [1, 2]]);
  }
  assert.deepEqual(root.from(new Int8Array()).shape, [0]);
  if (globalThis.Float16Array) {
    const half = root.from(new Float16Array([1]));
    assert.deepEqual([half.dtype, half.data], ["float16", new Uint16Array([0x3c00])]);
  }
});

test("from refuses other sources, a wrong shape, and a detached array", () => {
  const pool = createPool();
  const stale = filled(pool.root, 8, 1).data;
  pool.root.malloc(2 * MIB);
  for (const source of [[1], "a", null, undefined, new DataView(new ArrayBuffer(1)), stale]) {
    refuses(pool, "INVALID_ARGUMENT", () => pool.root.from(source));
  }
  const misplaced = () => pool.root.from(new Uint8Array(4), { label: "x" });
  assert.match(refuses(pool, "INVALID_ARGUMENT", misplaced).message, /Options come third/);
  refuses(pool, "INVALID_ARGUMENT", () => pool.root.from(new Uint8Array(4), [5]));
  refuses(pool, "INVALID_ARGUMENT", () => pool.root.from(new Uint8Array(4), [3]));
});

test("copy has a buffer of its own", () => {
  const tensor = filled(createPool().root, 10, 1);
  const copy = tensor.copy();
  tensor.data.fill(2);
  assertAll(copy, 1);
  assert.equal(copy.buffer.byteLength, 10);
});

test("data is right on every read, among many tensors and after growth", () => {
  const pool = createPool();
  const tensors = Array.from({ length: 10_000 }, (_, n) => pool.root.from(new Int32Array([n])));
  for (let round = 0; round < 3; round++) {
    tensors.forEach((tensor, n) => assert.equal(tensor.data[0]++, n + round));
    pool.memory.grow(round);
  }
});

test("a block is freed when its count reaches 0", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 100, 1);
  assert.equal(tensor.retain().retain(3).refCount, 5);
  tensor.release(2);
  refuses(pool, "INVALID_ARGUMENT", () => tensor.release(4));
  tensor.release(0);
  assert.equal(tensor.refCount, 3);
  tensor.setRefCount(2);
  tensor.release();
  assertAll(tensor.data, 1);
  tensor.release();
  assertDead(tensor, pool.root);
  filled(pool.root, 100, 1).retain(9).setRefCount(0);
  assertEmpty(pool);
});

test("bad counts are INVALID_ARGUMENT, and a count never wraps", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 1, 1);
  for (const method of ["retain", "release", "setRefCount"]) {
    for (const count of [-1, 0.5, NaN, "1", null, 2 ** 32, 2 ** 32 + 1]) {
      refuses(pool, "INVALID_ARGUMENT", () => tensor[method](count));
    }
  }
  tensor.setRefCount(2 ** 32 - 1);
  refuses(pool, "INVALID_ARGUMENT", () => tensor.retain());
  refuses(pool, "INVALID_ARGUMENT", () => tensor.view("uint8", [1]));
  tensor.release();
  assert.equal(tensor.refCount, 2 ** 32 - 2);
  tensor.release(2 ** 32 - 2);
  assertEmpty(pool);
});

test("a dead handle throws however often its address and slot are reused", () => {
  const pool = createPool();
  const session = pool.session();
  const [released, closed] = [filled(pool.root, 64, 1), filled(session, 64, 1)];
  const { ptr } = released;
  released.release();
  session.close();
  for (let round = 0; round < 70_000; round++) pool.root.empty("uint8", [64]).release();
  const heirs = [filled(pool.root, 64, 2), filled(pool.session(), 64, 2)];
  assert.equal(heirs[0].ptr, ptr);
  for (const tensor of [released, closed]) assertDead(tensor, pool.root);
  assert.deepEqual(
    heirs.map(({ refCount }) => refCount),
    [1, 1],
  );
});

test("moveTo changes the one owner, for views too", () => {
  const pool = createPool();
  const [from, to] = [pool.session(), pool.session()];
  const tensor = filled(from, 100, 1);
  const view = tensor.view("uint8", [4]);
  assert.equal(tensor.moveTo(to).moveTo(to), tensor);
  assert.deepEqual([from.stats().usedBytes, to.stats().usedBytes], [0, 128]);
  from.close();
  assertAll(view.data, 1);
  to.close();
  assertDead(view, pool.root);
  assertEmpty(pool);
});

test("moveTo refuses a closed, full or foreign session", () => {
  const pool = createPool();
  const [tensor, closed] = [filled(pool.root, 100, 1), pool.session()];
  closed.close();
  refuses(pool, "SESSION_CLOSED", () => tensor.moveTo(closed));
  refuses(pool, "OUT_OF_MEMORY", () => tensor.moveTo(pool.session({ maxBytes: 127 })));
  for (const target of [createPool().root, pool, 0, undefined]) {
    refuses(pool, "INVALID_ARGUMENT", () => tensor.moveTo(target));
  }
  tensor[Symbol.dispose]();
  assertEmpty(pool);
});

test("Symbol.dispose after release() leaves a view its reference", () => {
  const tensor = createPool().root.from(Uint8Array.of(7));
  const view = tensor.view("uint8", [1]).retain();
  tensor.release();
  tensor[Symbol.dispose]();
  assert.deepEqual([view.refCount, view.data[0]], [2, 7]);
  view.release(2);
  assert.equal(tensor.released, true);
});

test("Symbol.dispose releases once a handle, and not after moveTo", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 1, 1).retain(2);
  const view = tensor.view("uint8", [1]);
  for (const handle of [tensor, tensor, view, view]) handle[Symbol.dispose]();
  assert.equal(tensor.refCount, 2);
  const moved = filled(pool.session(), 1, 1).moveTo(pool.root);
  moved[Symbol.dispose]();
  assert.equal(moved.refCount, 1);
});

test("a view shares the bytes, adds one to the count, and is released once", () => {
  const pool = createPool();
  const tensor = pool.root.from(new Uint32Array([1, 2, 3, 4]));
  const view = tensor.view("uint16", [2, 2], 4);
  const inner = view.view("uint8", [], 4);
  assert.deepEqual([view.ptr - tensor.ptr, inner.ptr - tensor.ptr, tensor.refCount], [4, 8, 3]);
  inner.data[0] = 30;
  assert.deepEqual([...tensor.data], [1, 2, 30, 4]);
  assert.deepEqual([pool.stats().liveBytes, pool.stats().liveCount], [16, 1]);
  view.release();
  assertDead(view, pool.root);
  assert.equal(tensor.refCount, 2);
  tensor.release();
  assert.equal(inner.data[0], 30);
  inner.release();
  assertEmpty(pool);
});

test("a view must lie inside its tensor, aligned for its dtype", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 16, 1);
  for (const [shape, offset] of [
    [[5], 0],
    [[4], 4],
    [[1], 2],
    [[0], 20],
    [[1], -4],
    [[1], 0.5],
    [[1], "4"],
  ]) {
    refuses(pool, "INVALID_ARGUMENT", () => tensor.view("float32", shape, offset));
  }
  assert.equal(tensor.view("float32", [0], 16).data.length, 0);
  const half = tensor.view("uint8", [8]);
  refuses(pool, "INVALID_ARGUMENT", () => half.view("uint8", [9]));
});

test("resize works in place where it can, and keeps the leading bytes", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 1000, 1, { label: "cache" }).retain();
  const { ptr } = tensor;
  assert.equal(tensor.resize([2, MIB]), tensor);
  assert.deepEqual([tensor.ptr, tensor.shape, tensor.data.length], [ptr, [2, MIB], 2 * MIB]);
  tensor.resize([500]);
  assert.deepEqual([tensor.ptr, pool.stats().liveBytes, pool.stats().usedBytes], [ptr, 500, 512]);
  const neighbour = filled(pool.root, 4 * MIB, 2);
  tensor.resize([8 * MIB]);
  assertAll(tensor.data.subarray(0, 500), 1);
  assertDisjoint([tensor, neighbour]);
  assert.deepEqual([tensor.label, tensor.refCount], ["cache", 2]);
  assert.equal(tensor.resize([0]).data.length, 0);
  assertBalanced(pool);
});

test("ptr and data follow a resize that moves a plain rental of reused bytes", () => {
  for (const rent of [RENTALS.empty, RENTALS.workspace]) {
    const pool = createPool();
    rent(pool.root, 4096).release();
    const tensor = rent(pool.root, 4096);
    tensor.data.fill(1);
    const neighbour = filled(pool.root, 8192, 2);
    assertDisjoint([tensor.resize([8192]), neighbour]);
    assertAll(bytesAt(pool, tensor.ptr, 4096), 1);
    assert.equal(tensor.data.byteOffset, tensor.ptr);
  }
});

test("resize keeps the alignment and the guards", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 10, 1, { alignment: 4096, guard: true });
  pool.root.malloc(8192);
  tensor.resize([10_000]).data.fill(2);
  assert.equal(tensor.ptr % 4096, 0);
  tensor.resize([100]);
  bytesAt(pool, tensor.ptr + 100, 1)[0] ^= 1;
  assert.equal(fails("GUARD_CORRUPTED", () => tensor.release()).offset, 100);
});

test("resize refuses views, viewed or pinned blocks, members, and what cannot fit", () => {
  const pool = createPool({ maxBytes: MIB });
  const tensor = filled(pool.session({ maxBytes: 1024 }), 64, 1);
  const view = tensor.view("uint8", [1]);
  for (const each of [view, tensor, RENTALS.contiguous(pool.root, 64)]) {
    refuses(pool, "INVALID_ARGUMENT", () => each.resize([1]));
  }
  view.release();
  const pin = tensor.pin();
  refuses(pool, "INVALID_ARGUMENT", () => tensor.resize([1]));
  pin.release();
  refuses(pool, "OUT_OF_MEMORY", () => tensor.resize([1025]));
  tensor.resize([1024]).moveTo(pool.root);
  refuses(pool, "OUT_OF_MEMORY", () => tensor.resize([MIB]));
  assert.deepEqual([tensor.shape, tensor.data.length], [[1024], 1024]);
});

test("a pinned block's handles die, but its bytes return at the last unpin", () => {
  for (const end of [(tensor) => tensor.release(), (_, session) => session.close()]) {
    for (const debug of [false, true]) {
      const pool = createPool({ debug });
      const session = pool.session();
      const tensor = filled(session, 1000, 7);
      const pins = [tensor.pin(), tensor.pin()];
      assert.equal(pins[0].ptr, tensor.ptr);
      end(tensor, session);
      assertDead(tensor, pool.root);
      for (const pin of pins) {
        filled(pool.root, 1000, 8).release();
        pool.clearIdle();
        assertAll(bytesAt(pool, pin.ptr, 1000), 7);
        pin.release();
        fails("USE_AFTER_RELEASE", () => pin.release());
        pin[Symbol.dispose]();
      }
      assertEmpty(pool);
    }
  }
});

test("unpinning a live tensor leaves it live", () => {
  const tensor = filled(createPool().root, 64, 1);
  tensor.pin()[Symbol.dispose]();
  assert.equal(tensor.refCount, 1);
});

test("viewOf turns {ptr, dtype, shape} into a view, and checks it", () => {
  const { memory, root } = createPool();
  const { ptr, dtype, shape, data } = root.from(new Float32Array([1, 2, 3, 4]), [2, 2]);
  viewOf(memory, structuredClone({ ptr, dtype, shape }))[3] = 9;
  assert.deepEqual([...data], [1, 2, 3, 9]);
  for (const wrong of [
    { ptr: -4 },
    { ptr: ptr + 1 },
    { ptr: 2 ** 32 + ptr },
    { dtype: "x" },
    { shape: [MIB] },
  ]) {
    fails("INVALID_ARGUMENT", () => viewOf(memory, { ptr, dtype, shape, ...wrong }));
  }
  fails("INVALID_ARGUMENT", () => viewOf(memory.buffer, { ptr, dtype, shape }));
});
