// The module's own memory runs out. It starts once a process, so these tests have a file to themselves.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { createPool, plan } from "tensorheap/slim";
import { startModule } from "../support/bookkeeping.mjs";
import { programs, runProgram } from "../support/operations.mjs";
import { assertAll, assertEmpty, fails, filled, planOf, RENTALS } from "../support/pools.mjs";

startModule(4);

function repeatUntilFull(call) {
  return fails("OUT_OF_MEMORY", () => {
    for (;;) call();
  });
}

/** Takes all of the bookkeeping's memory, down to the small holes. Returns how to give it back. */
function exhaust() {
  const hog = createPool({ shared: true });
  const regions = Array.from({ length: 400 }, () => hog.root.region(4096));
  const pools = [hog];
  const sharing = { memory: new WebAssembly.Memory({ initial: 0 }) };
  assert.match(repeatUntilFull(() => pools.push(createPool(sharing))).message, /bookkeeping/);
  // A region's list of guarded items is the smallest allocation that a caller can cause.
  const ends = regions.flatMap((region) => [
    region.static.bind(region),
    region.dynamic.bind(region),
  ]);
  repeatUntilFull(() => ends.pop()("uint8", [1], { guard: true }));
  return () => pools.forEach((pool) => pool.dispose());
}

test("every kind of rental ends in OUT_OF_MEMORY, and works again after a close", () => {
  const opening = (session, _, __, pool) => void session.use(pool.session());
  for (const [kind, rent] of Object.entries({ ...RENTALS, opening })) {
    const pool = createPool({ shared: true });
    const [kept, session] = [filled(pool.root, 100, 1), pool.session()];
    assert.match(
      repeatUntilFull(() => rent(session, 1, undefined, pool)).message,
      /bookkeeping/,
      kind,
    );
    session.close();
    pool.run((next) => void rent(next, 1, undefined, pool));
    assertAll(kept.data, 1);
    kept.release();
    assertEmpty(pool);
    pool.dispose();
  }
});

test("a group or a plan too large for the bookkeeping is refused whole", () => {
  const pool = createPool();
  const sizes = Array(10_000).fill(1);
  const buffers = sizes.map((size, lower) => ({ lower, upper: lower + 2, size }));
  fails("OUT_OF_MEMORY", () =>
    pool.root.contiguous(sizes.map(() => ({ dtype: "uint8", shape: [1] }))),
  );
  fails("OUT_OF_MEMORY", () => pool.root.bind(planOf(...sizes)));
  fails("OUT_OF_MEMORY", () => plan(buffers));
  assertEmpty(pool);
  pool.root.bind(plan(buffers.slice(0, 3))).release();
  pool.dispose();
});

test("with no bookkeeping left, programs still agree with the shadow", async () => {
  for (const [index, steps] of fc.sample(programs(14, 200), { seed: 1, numRuns: 9 }).entries()) {
    const options = [{}, { debug: true }, { compact: true }][index % 3];
    const pool = createPool(options);
    // Leaves the pool some spare records, so that the program gets under way.
    pool.run((session) => {
      for (let count = 0; count < index; count++)
        Object.values(RENTALS).forEach((rent) => rent(session, 1));
    });
    const restore = exhaust();
    await runProgram(pool, options, steps, true);
    restore();
    for (const rent of Object.values(RENTALS)) rent(pool.root, 1);
    pool.dispose();
  }
});

test("refusing to create pools, however often, harms nothing", () => {
  const restore = exhaust();
  const sharing = { memory: new WebAssembly.Memory({ initial: 0 }) };
  for (let count = 0; count < 2500; count++) fails("OUT_OF_MEMORY", () => createPool(sharing));
  restore();
  assertAll(filled(createPool().root, 100, 1).data, 1);
});
