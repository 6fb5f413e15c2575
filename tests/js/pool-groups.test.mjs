import assert from "node:assert/strict";
import { test } from "node:test";
import { createPoolGroup } from "tensorheap";
import { assertAll, fails, filled, GIB, MIB } from "../support/pools.mjs";

test("a group makes one pool and one memory per id, with its options", () => {
  const group = createPoolGroup({ maxBytes: MIB, heapBase: 4096 });
  assert.equal(group.stats().capacityBytes, 0);
  const [a, b] = [group.pool("a"), group.pool(0)];
  assert.equal(group.pool("a"), a);
  assert.notEqual(a.memory, b.memory);
  assert.notEqual(group.pool("__proto__"), group.pool("constructor"));
  for (const pool of [a, b]) {
    assert.equal(pool.root.malloc(MIB), 4096);
    fails("OUT_OF_MEMORY", () => pool.root.malloc(1));
  }
  for (const id of [undefined, null, NaN, {}]) fails("INVALID_ARGUMENT", () => group.pool(id));
});

test("a group sums the statistics, and so goes past 4 GiB", () => {
  const group = createPoolGroup();
  for (const id of [0, 1])
    group
      .pool(id)
      .session()
      .malloc(3 * GIB);
  const [total, one] = [group.stats(), group.pool(0).stats()];
  assert.equal(total.liveBytes, 6 * GIB);
  for (const [name, value] of Object.entries(one)) {
    assert.equal(total[name], name === "largestFreeBytes" ? value : 2 * value, name);
  }
  group.dispose();
});

test("dispose reaches every pool, then throws the first error", () => {
  const group = createPoolGroup();
  const pools = [0, 1, 2].map((id) => group.pool(id));
  for (const pool of pools) pool.root.use({ dispose: () => assert.fail("mine") });
  assert.throws(() => group.dispose(), /mine/);
  for (const pool of pools) fails("POOL_DISPOSED", () => pool.stats());
  fails("POOL_DISPOSED", () => group.pool(0));
  fails("POOL_DISPOSED", () => group.stats());
  group.dispose();
  group[Symbol.dispose]();
});

test("a pool that is disposed alone leaves the group working", () => {
  const group = createPoolGroup();
  for (const id of [0, 1]) group.pool(id).root.malloc(100);
  group.pool(0).dispose();
  assert.equal(group.stats().liveBytes, 100);
  group.pool(0).root.malloc(1);
});

test("a group may share a memory, but not with heapBase", () => {
  const memory = new WebAssembly.Memory({ initial: 1 });
  fails("INVALID_ARGUMENT", () => createPoolGroup({ memory, heapBase: 64 }));
  fails("INVALID_ARGUMENT", () => createPoolGroup({ maxBytes: -1 }));
  const group = createPoolGroup({ memory });
  const tensors = [1, 2, 3].map((id) => filled(group.pool(id).root, 100_000, id));
  tensors.forEach((tensor, n) => assertAll(tensor.data, n + 1));
});

test("running out of memories is OUT_OF_MEMORY, and the group goes on", (t) => {
  const group = createPoolGroup();
  const first = group.pool(0);
  // V8 throws a RangeError, and Firefox a string.
  for (const thrown of [new RangeError("could not allocate memory"), "out of memory"]) {
    const { mock } = t.mock.method(WebAssembly, "Memory", function () {
      throw thrown;
    });
    fails("OUT_OF_MEMORY", () => group.pool(1));
    assert.equal(group.pool(0), first);
    mock.restore();
  }
  group.pool(1).root.malloc(1);
});
