import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import {
  assertAll,
  assertEmpty,
  bytesAt,
  fails,
  filled,
  planOf,
  refuses,
} from "../support/pools.mjs";

const chargesOf = (...sessions) => sessions.map((session) => session.stats().usedBytes);

test("unloading a model does not kill a conversation", () => {
  const pool = createPool({ debug: true });
  const [model, first, second] = [pool.session(), pool.session({ maxBytes: 0 }), pool.session()];
  const weight = model.from(new Float32Array(6).fill(3), [2, 3], { label: "wte" });
  const shared = first.share(weight);
  const again = second.share(shared);
  assert.deepEqual(
    [again.ptr, again.dtype, again.shape, again.label],
    [weight.ptr, "float32", [2, 3], "wte"],
  );
  assert.deepEqual(chargesOf(model, first, second, pool.root), [1536, 0, 0, 0]);
  model.close();
  fails("USE_AFTER_RELEASE", () => weight.data);
  assert.deepEqual(chargesOf(first, second, pool.root), [0, 0, 1536]);
  first.close();
  fails("USE_AFTER_RELEASE", () => shared.data);
  assertAll(again.data, 3);
  again.release();
  assertEmpty(pool);
});

test("a session pays for as long as it holds the bytes in any way", () => {
  const pool = createPool();
  const [first, second] = [pool.session(), pool.session()];
  const tensor = filled(first, 128, 1);
  const own = second.share(tensor);
  pool.root.share(tensor);
  tensor.moveTo(second).release();
  assert.deepEqual(chargesOf(first, second, pool.root), [0, 128, 0]);
  own.moveTo(first);
  assert.deepEqual(chargesOf(first, second, pool.root), [0, 0, 128]);
});

test("each share has a count and views of its own", () => {
  const pool = createPool();
  const tensor = filled(pool.root, 64, 1);
  const shared = pool.session().share(tensor).retain();
  const view = shared.view("uint8", [4], 8);
  assert.deepEqual([tensor.refCount, shared.refCount, view.ptr], [1, 3, tensor.ptr + 8]);
  refuses(pool, "INVALID_ARGUMENT", () => tensor.resize([128]));
  refuses(pool, "INVALID_ARGUMENT", () => shared.resize([128]));
  shared.setRefCount(0);
  assertAll(tensor.resize([32]).data, 1);
});

test("any tensor can be shared, except a region's dynamic item", () => {
  const pool = createPool({ debug: true });
  const [owner, user] = [pool.session(), pool.session()];
  const region = owner.region(4096);
  const tensors = [
    owner.workspace(10),
    owner.empty("uint8", [64]).view("uint8", [8], 24),
    owner.contiguous([
      { dtype: "uint8", shape: [3] },
      { dtype: "uint8", shape: [5] },
    ])[1],
    region.static("uint8", [8]),
    owner.bind(planOf(64, 64)).get(1),
  ];
  const shares = tensors.map((tensor, index) => (tensor.data.fill(index), user.share(tensor)));
  refuses(pool, "INVALID_ARGUMENT", () => user.share(region.dynamic("uint8", [8])));
  owner.close();
  shares.forEach((share, index) => assertAll(share.data, index));
  user.close();
  assertEmpty(pool);
});

test("a shared tensor moves with compaction, unless a share is pinned", () => {
  const pool = createPool({ compact: true });
  const [hole, tensor] = [filled(pool.root, 4096, 1), filled(pool.root, 256, 2)];
  const [shared, before] = [pool.session().share(tensor), tensor.ptr];
  const pin = shared.pin();
  for (const each of [hole, tensor]) each.release();
  pool.compact();
  assert.equal(shared.ptr, before);
  pin.release();
  pool.compact();
  assert.equal(shared.ptr, before - 4096);
  assertAll(shared.data, 2);
});

test("an overrun through a share is reported when the last holder lets go", () => {
  const pool = createPool();
  const [tensor, user] = [filled(pool.root, 8, 1, { guard: true, label: "bias" }), pool.session()];
  const shared = user.share(tensor);
  tensor.release();
  bytesAt(pool, shared.ptr + 8, 1)[0] = 1;
  assert.equal(fails("GUARD_CORRUPTED", () => user.close()).label, "bias");
  assertEmpty(pool);
});

test("share needs a live tensor of its pool, and an open session", () => {
  const pool = createPool();
  const [session, tensor] = [pool.session(), filled(pool.root, 8, 1)];
  for (const bad of [
    undefined,
    64,
    tensor.data,
    session.region(1),
    filled(createPool().root, 8, 1),
  ]) {
    refuses(pool, "INVALID_ARGUMENT", () => session.share(bad));
  }
  session.close();
  fails("SESSION_CLOSED", () => session.share(tensor));
  tensor.release();
  fails("USE_AFTER_RELEASE", () => pool.root.share(tensor));
});
