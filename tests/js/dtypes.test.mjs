// The element types that are narrower than their typed arrays, and bytes taken as another type.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool, plan, viewOf } from "tensorheap";
import { refuses } from "../support/pools.mjs";

const BYTES_OF_NINE = { int4: 5, uint4: 5, float8e4m3fn: 9, float8e5m2: 9 };

test("every kind of rental gives nine narrow elements their bytes, and no more", () => {
  const pool = createPool();
  const { root } = pool;
  const region = root.region(4096);
  for (const [dtype, bytes] of Object.entries(BYTES_OF_NINE)) {
    const shape = [3, 3];
    const binding = root.bind(plan([{ id: "x", lower: 0, upper: 1, size: bytes }]));
    const { liveBytes } = pool.stats();
    const tensors = [root.empty(dtype, shape), root.empty(dtype, [9]), root.zeros(dtype, shape)];
    tensors.push(
      root.empty(dtype, [1]).resize(shape),
      root.from(new Uint8Array(bytes), shape, { dtype }),
    );
    const group = root.contiguous(
      [
        { dtype, shape },
        { dtype, shape },
      ],
      { packed: true },
    );
    assert.equal(group[1].ptr - group[0].ptr, bytes);
    assert.equal(pool.stats().liveBytes - liveBytes, 7 * bytes);
    tensors.push(...group, region.static(dtype, shape), region.dynamic(dtype, shape));
    tensors.push(
      binding.get("x", dtype, shape),
      root.empty("uint8", [bytes + 1]).view(dtype, shape, 1),
    );
    for (const tensor of tensors) {
      assert.deepEqual([tensor.dtype, tensor.byteLength], [dtype, bytes]);
      for (const array of [tensor.data, tensor.copy(), viewOf(pool.memory, tensor)]) {
        assert.ok(array instanceof Uint8Array && array.length === bytes);
      }
    }
    assert.deepEqual(binding.get("x", dtype).shape, [bytes === 5 ? 10 : 9]);
    refuses(pool, "INVALID_ARGUMENT", () => tensors[0].view(dtype, [11]));
  }
  assert.deepEqual(
    [[], [0], [2]].map((shape) => root.empty("int4", shape).byteLength),
    [1, 0, 1],
  );
});

test("from takes a source's bytes as the dtype that it is given", () => {
  const { root } = createPool();
  const floats = new Float32Array([1, -2]);
  const unaligned = Uint8Array.of(0, ...new Uint8Array(floats.buffer)).subarray(1);
  const shared = new SharedArrayBuffer(8);
  new Float32Array(shared).set(floats);
  for (const source of [floats.buffer, shared, unaligned, new Uint16Array(floats.buffer)]) {
    assert.deepEqual(root.from(source, undefined, { dtype: "float32" }).copy(), floats);
  }
  const halves = root.from(floats, [2, 2], { dtype: "bfloat16", label: "halves" });
  assert.deepEqual(
    [halves.dtype, halves.label, ...halves.data],
    ["bfloat16", "halves", 0, 0x3f80, 0, 0xc000],
  );
  assert.deepEqual(root.from(floats, undefined, { dtype: "uint4" }).shape, [16]);
  const plain = root.from(floats.buffer);
  assert.deepEqual([plain.dtype, plain.shape], ["uint8", [8]]);
});

test("from refuses bytes that do not make the dtype and shape", () => {
  const pool = createPool();
  const detached = new ArrayBuffer(8);
  structuredClone(detached, { transfer: [detached] });
  for (const args of [
    [new ArrayBuffer(6), undefined, { dtype: "float32" }],
    [new ArrayBuffer(8), [3], { dtype: "float32" }],
    [new Uint8Array(9), [3, 3], { dtype: "int4" }],
    [new Uint8Array(4), [3, 3], { dtype: "int4" }],
    [new Uint8Array(4), [4], { dtype: "int3" }],
    [new Uint8Array(4), [4], { dtype: null }],
    [detached],
  ]) {
    refuses(pool, "INVALID_ARGUMENT", () => pool.root.from(...args));
  }
  refuses(pool, "INVALID_ARGUMENT", () => pool.root.empty("uint8", [1], { dtype: "int8" }));
});
