// These count bytes and take no times, so they give the same on every machine.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { tsImport } from "tsx/esm/api";
import { mapAll, readsOf, syncFile, use } from "../support/mapped.mjs";
import { KIB, MIB } from "../support/pools.mjs";

const workloads = await tsImport("../../benches/eviction/workloads.ts", import.meta.url);

for (const shape of Object.keys(workloads.SHAPES)) {
  for (const limit of ["pool", "session"]) {
    const setting = { shape, limit, budgetBytes: 32 * MIB };
    test(`${shape}, under the limit of a ${limit}: loops, skewed use and a switch`, () => {
      assert.ok(workloads.loopShare(setting, 200 * MIB) >= 0.9);
      assert.ok(workloads.skewedOverLru(setting, 96 * MIB, 1) <= 1.1);
      assert.ok(workloads.lastPassWithReads(setting, 0.95) < 6);
    });
  }
}

test("caches that grow leave room for the largest weight", () => {
  assert.ok(workloads.fillBeforeRunningOut(24 * MIB) > 0.98);
});

test("a new model takes the place of an idle one in its first pass", () => {
  const pool = createPool({ maxBytes: MIB });
  const [idle, next] = [0, 1].map(() =>
    mapAll(pool.session(), syncFile(), Array(12).fill(64 * KIB)),
  );
  for (const model of [idle, idle, next]) model.forEach(use);
  assert.equal(
    readsOf(pool, () => next.forEach(use)),
    0,
  );
});

const AHEAD = 4;
const readAhead = async (mapped) => (await mapped?.load())?.release();

for (const [name, step] of Object.entries({
  "pinning each twice": (model, at) => [model[at], model[at]].forEach(use),
  "pinning two at a time": (model, at) => {
    const pin = model[at].pin();
    use(model[(at + 1) % model.length]);
    pin.release();
  },
  "reading one ahead": async (model, at) => {
    await readAhead(model[(at + 1) % model.length]);
    use(model[at]);
  },
  "reading several ahead": async (model, at) => {
    if (at % AHEAD === 0) for (const mapped of model.slice(at, at + AHEAD)) await readAhead(mapped);
    use(model[at]);
  },
  "loads that never look": (model, at) => readAhead(model[at]),
})) {
  test(`a loop keeps what fits, when ${name}`, async () => {
    const pool = createPool({ maxBytes: 64 * KIB });
    const model = mapAll(pool.root, syncFile(), Array(200).fill(KIB));
    let before;
    for (let pass = 0; pass < 5; pass++) {
      before = pool.stats().readBytes;
      for (const at of model.keys()) await step(model, at);
    }
    const readCount = (pool.stats().readBytes - before) / KIB;
    assert.ok(readCount <= 200 - 0.9 * 64, `${readCount}`);
  });
}
