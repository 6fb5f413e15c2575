// Without workers. tests/browser/jax-js.test.mjs runs the same program on them.
import assert from "node:assert/strict";
import { test } from "node:test";
import "tensorheap/jax-js/register";

const { failEachPlacement } = await import("../browser/jax-js-app/failures.js");

for (const read of ["data", "dataSync"]) {
  test(`whichever placement fails, ${read}() is right or OUT_OF_MEMORY, and nothing stays`, async () => {
    const { placementCount, faults } = await failEachPlacement((array) => array[read]());
    assert.deepEqual(faults, []);
    assert.ok(placementCount > 10);
  });
}
