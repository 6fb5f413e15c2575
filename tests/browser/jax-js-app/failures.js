// Fails each placement of a small program in turn. It runs in Node, and in a page with workers.
// Nothing here is tracked, so no session can hide a reference that was lost.
import { grad, jit, numpy as np } from "@jax-js/jax";
import { getPool } from "tensorheap/jax-js";

const matrix = (seed) =>
  np.array(
    Float32Array.from({ length: 1024 }, (_, i) => Math.sin(i * seed)),
    { shape: [32, 32] },
  );

/** What outlives a request: a view and two constants, which the first request gives buffers. */
function createModel() {
  const [weights, steps, halves] = [matrix(1).transpose(), np.arange(32), np.full([32], 0.5)];
  const layer = jit((w, x) => np.matmul(x, w).add(steps.ref).mul(halves.ref));
  return {
    /** Kernels, routines of one output and of two, `jit` and `grad`. The last stands apart. */
    run(x, other) {
      const hidden = layer(weights.ref, x.ref);
      const slopes = grad((w) => np.sin(w.mul(x)).sum())(weights.ref);
      return [np.sort(hidden.ref).add(slopes.ref), np.argsort(hidden), slopes, np.cos(other)];
    },
    dispose: () => [layer, weights, steps, halves].forEach((part) => part.dispose()),
  };
}

/** One request, in which the placements that `fails` picks by their index have no room. */
async function request(model, read, fails) {
  const outputs = model.run(matrix(2), matrix(3));
  const sessions = Object.getPrototypeOf(getPool().root);
  const { malloc } = sessions;
  const [results, placedBefore] = [[], []];
  let placementCount = 0;
  sessions.malloc = function (bytes) {
    return malloc.call(this, fails(placementCount++) ? 2 ** 33 : bytes);
  };
  for (const output of outputs) {
    placedBefore.push(placementCount);
    try {
      results.push((await read(output)).join());
    } catch (error) {
      results.push(error.code ?? String(error));
    }
  }
  sessions.malloc = malloc;
  return { results, placementCount, firstOfLast: placedBefore.at(-1) };
}

/** Returns how many placements there are, and a line for each thing that went wrong. */
export async function failEachPlacement(read) {
  const never = () => false;
  const first = createModel();
  const { results: expected, placementCount, firstOfLast } = await request(first, read, never);
  first.dispose();

  const faults = [];
  for (let index = 0; index < placementCount; index++) {
    for (const lasts of [false, true]) {
      const check = (holds, what) =>
        holds || faults.push(`placement ${index}${lasts ? " and all later" : ""}: ${what}`);
      const model = createModel();
      const { results } = await request(model, read, (i) => (lasts ? i >= index : i === index));
      const failed = results.map((result) => result === "OUT_OF_MEMORY");
      results.forEach((result, i) => check(failed[i] || result === expected[i], `${i} is wrong`));
      // A later read tries again, so one failure alone may go unnoticed.
      if (lasts) check(failed.includes(true), "no read failed");
      check(failed.at(-1) === (lasts || index >= firstOfLast), "the array that stands apart");
      const next = await request(model, read, never);
      check(String(next.results) === String(expected), "the next request is wrong");
      model.dispose();
      check(getPool().stats().liveCount === 0, "a buffer is left");
    }
  }
  return { placementCount, faults };
}
