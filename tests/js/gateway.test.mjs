// Two ways to interrupt a call of the pool: no stack is left, or its memory calls back into it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createPool } from "tensorheap";
import { assertAll, assertEmpty, fails, filled, MIB, planOf, RENTALS } from "../support/pools.mjs";

/** Extra arguments, which shift a call by a word of stack each. */
const PADDINGS = Array.from({ length: 16 }, (_, count) => Array(15 - count).fill(0));

/** Tries `call` with no stack left, then with ever more, until it returns. Counts the overflows. */
function untilItFits(call) {
  let overflows = 0;
  let other;
  const descend = () => {
    try {
      return descend();
    } catch {
      // Only the first levels are tried word by word: errors are slow to make.
      for (const padding of overflows < 1500 ? PADDINGS : PADDINGS.slice(0, 1)) {
        try {
          return Reflect.apply(call, undefined, padding);
        } catch (error) {
          if (!(error instanceof RangeError)) return (other = error);
          overflows += 1;
        }
      }
      throw overflows;
    }
  };
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 0;
  descend();
  Error.stackTraceLimit = limit;
  assert.ifError(other);
  return overflows;
}

function scene(options) {
  const pool = createPool(options);
  const session = pool.session();
  const [holes, kept] = [[], []];
  for (let count = 0; count < 8; count++) {
    holes.push(session.empty("uint8", [8192]));
    kept.push(filled(pool.root, 256, 7));
  }
  const tensor = filled(session, 256, 8);
  const state = {
    pool,
    session,
    kept,
    tensor,
    viewed: filled(session, 256, 9).view("uint8", [8]),
    pin: filled(session, 64, 1).pin(),
    ptr: session.malloc(64),
    region: session.region(4096),
    binding: session.bind(planOf(256)),
    cache: session.paged("uint8", [64], { label: "rows" }),
  };
  const file = { readSync() {} };
  state.mapped = session.map(file, { offset: 0, dtype: "uint8", shape: [4, 64] });
  state.mappedPin = state.mapped.rows(0, 1).pin();
  state.item = state.region.dynamic("uint8", [8]);
  state.cache.append(20);
  session.use({ dispose: () => (state.isResourceDisposed = true) });
  for (const hole of holes) hole.release();
  return state;
}

/** All that a caller can see of a scene. */
function seen({ pool, session, tensor, viewed, region, binding, item, cache, isResourceDisposed }) {
  const handles = [tensor, viewed, region, binding, item, cache].map(({ released }) => released);
  const snapshot = pool.disposed ? undefined : pool.snapshot();
  for (const block of snapshot?.blocks ?? []) delete block.site;
  return [snapshot, session.closed, handles, tensor.shape, cache.length, isResourceDisposed];
}

const CALLS = [
  ...Object.values(RENTALS).flatMap((rent) => [
    ({ session }) => rent(session, 100),
    ({ session }) => rent(session, 100, { label: "x" }),
    ({ session }) => rent(session, 20_000),
    ({ session }) => rent(session, 2 * MIB),
  ]),
  ({ tensor }) => tensor.release(),
  ({ tensor }) => tensor[Symbol.dispose](),
  ({ tensor }) => tensor.retain(),
  ({ tensor }) => tensor.view("uint8", [8]),
  ({ tensor }) => tensor.resize([2 * MIB]),
  ({ tensor }) => tensor.pin(),
  ({ tensor, pool }) => tensor.moveTo(pool.root),
  ({ viewed }) => viewed.release(),
  ({ viewed }) => viewed[Symbol.dispose](),
  ({ pin }) => pin.release(),
  ({ pool, ptr }) => pool.free(ptr),
  ({ region }) => region.dynamic("uint8", [8]),
  ({ region }) => region.resetDynamic(),
  ({ region }) => region.release(),
  ({ binding }) => binding[Symbol.dispose](),
  ({ session }) => session.paged("uint8", [8], { label: "x" }),
  ({ cache }) => cache.append(),
  ({ cache }) => cache.append(8),
  ({ cache }) => cache.append(400),
  ({ cache }) => cache.truncate(3),
  ({ cache }) => cache.dropBefore(cache.length),
  ({ cache, pool }) => cache.fork(pool.root),
  ({ tensor, pool }) => pool.root.share(tensor),
  ({ mapped }) => mapped.pin(),
  ({ mapped }) => mapped.rows(1, 2),
  ({ mapped }) => mapped.release(),
  ({ mappedPin }) => mappedPin.release(),
  ({ session }) => session.close(),
  ({ pool }) => pool.session(),
  ({ pool }) => pool.run(() => {}),
  ({ pool }) => pool.snapshot(),
  ({ pool }) => pool.record().stop(),
  ({ pool }) => pool.dispose(),
];

function finish(state) {
  const { pool, session, kept, pin, tensor } = state;
  if (pool.disposed) return;
  pin[Symbol.dispose]();
  if (!tensor.released) tensor.moveTo(pool.root);
  session.close();
  for (const each of kept) assertAll(each.data, 7);
  pool.dispose();
}

for (const options of [{}, { compact: true, debug: true }]) {
  test(`a call that overflows the stack changes nothing, with ${JSON.stringify(options)}`, () => {
    for (const [index, call] of CALLS.entries()) {
      const [shallow, deep] = [scene(options), scene(options)];
      call(shallow);
      assert.ok(untilItFits(() => call(deep)) > 0);
      assert.deepEqual(seen(deep), seen(shallow), `${index}: ${call}`);
      [shallow, deep].forEach(finish);
    }
  });
}

test("a request that recurses without end costs only that request", () => {
  for (const [name, rent] of Object.entries(RENTALS)) {
    const pool = createPool();
    const weight = filled(pool.root, 100, 1);
    // The first round grows the memory, and the second takes the quick paths.
    for (let round = 0; round < 2; round++) {
      const request = (session) => {
        const go = () => (rent(session, 16), go() + 1);
        go();
      };
      assert.throws(() => pool.run(request), RangeError, name);
      assert.deepEqual([pool.stats().liveCount, pool.stats().sessionCount], [1, 0], name);
    }
    assertAll(weight.data, 1);
    weight.release();
    assertEmpty(pool);
    pool.dispose();
  }
});

test("requests that nest without end are all closed", () => {
  const pool = createPool();
  const nest = () => pool.run((session) => (session.malloc(1), nest()));
  assert.throws(nest, RangeError);
  assert.equal(pool.stats().sessionCount, 0);
  assertEmpty(pool);
});

test("a grow that overflows the stack is a failed grow", () => {
  const pool = createPool();
  pool.memory.grow = (pages) => pool.memory.grow(pages) + 1;
  assert.ok(fails("OUT_OF_MEMORY", () => pool.root.malloc(2 * MIB)).cause instanceof RangeError);
  delete pool.memory.grow;
  pool.free(pool.root.malloc(2 * MIB));
  assertEmpty(pool);
});

test("a call from inside the memory's grow is refused, and changes nothing", () => {
  for (const options of [{}, { compact: true }]) {
    for (const [index, call] of CALLS.entries()) {
      const [quiet, intruded] = [scene(options), scene(options)];
      const { memory } = intruded.pool;
      const errors = [];
      memory.grow = (pages) => {
        try {
          errors.push(call(intruded));
        } catch (error) {
          errors.push(error);
        }
        return WebAssembly.Memory.prototype.grow.call(memory, pages);
      };
      for (const { pool } of [quiet, intruded]) pool.root.malloc(2 * MIB);
      delete memory.grow;
      assert.ok(errors.length > 0);
      for (const error of errors) assert.match(String(error), /inside one of its own/, `${call}`);
      assert.deepEqual(seen(intruded), seen(quiet), `${index}: ${call}`);
      for (const state of [quiet, intruded]) call(state);
      assert.deepEqual(seen(intruded), seen(quiet), `${index}, afterwards: ${call}`);
      [quiet, intruded].forEach(finish);
    }
  }
});
