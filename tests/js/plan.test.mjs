import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import fc from "fast-check";
import { createPool, plan } from "tensorheap";
import { guillotine, large, mirrored, seeded, shuffled } from "../support/plan-instances.mjs";

const invalid = (message) => ({ code: "INVALID_ARGUMENT", message });
const small = (max) => fc.integer({ min: 0, max });
const buffersOf = (size, maxLength) =>
  fc.array(
    fc
      .tuple(small(7), small(4), size, fc.constantFrom(1, 1, 1, 2, 3))
      .map(([lower, length, size, alignment]) => ({
        lower,
        upper: lower + length,
        size,
        alignment,
      })),
    { maxLength, size: "max" },
  );

function collide(a, aAt, b, bAt) {
  return (
    Math.max(a.lower, b.lower) < Math.min(a.upper, b.upper) &&
    Math.max(aAt, bAt) < Math.min(aAt + a.size, bAt + b.size)
  );
}

function assertValid(buffers, { offsets, size, alignment, lowerBound }) {
  assert.ok(size % alignment === 0 && lowerBound <= size);
  buffers.forEach((buffer, i) => {
    assert.ok(offsets[i] % alignment === 0 && offsets[i] % (buffer.alignment ?? 1) === 0);
    assert.ok(offsets[i] >= 0 && offsets[i] + buffer.size <= size);
    for (let j = 0; j < i; j++) assert.ok(!collide(buffer, offsets[i], buffers[j], offsets[j]));
  });
}

/** Tries every offset for every buffer. */
function fits(buffers, capacity, offsets = []) {
  const buffer = buffers[offsets.length];
  if (buffer === undefined) return true;
  for (let at = 0; at + buffer.size <= capacity; at += buffer.alignment) {
    const isClear = offsets.every((otherAt, i) => !collide(buffer, at, buffers[i], otherAt));
    if (isClear && fits(buffers, capacity, [...offsets, at])) return true;
  }
  return false;
}

const chain = () => [0, 1, 2].map((lower) => ({ lower, upper: lower + 2, size: 4096 }));

test("a plan is plain JSON, with its offsets in input order", () => {
  const made = plan([
    { id: "late", lower: 5, upper: 6, size: 1, offset: 128 },
    { lower: 0, upper: 5, size: 130, label: "dropped" },
  ]);
  assert.deepEqual(made, {
    version: 1,
    size: 192,
    alignment: 64,
    lowerBound: 192,
    optimal: true,
    offsets: [128, 0],
    buffers: [
      { id: "late", lower: 5, upper: 6, size: 1, offset: 128 },
      { id: 1, lower: 0, upper: 5, size: 130 },
    ],
  });
  assert.equal(plan([]).size, 0);
});

test("every plan is valid, with sizes past 2^32 too", () => {
  const sizes = fc.oneof(small(1000), fc.integer({ min: 2 ** 32, max: 2 ** 44 }));
  const property = fc.property(buffersOf(sizes, 40), fc.constantFrom(1, 64), (buffers, alignment) =>
    assertValid(buffers, plan(buffers, { alignment, timeLimitMs: 5 })),
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("on tiny instances the plan is the brute-force optimum, and less is proved impossible", () => {
  const property = fc.property(buffersOf(small(4), 7), (buffers) => {
    const made = plan(buffers, { alignment: 1 });
    assertValid(buffers, made);
    assert.ok(made.optimal);
    if (made.size === 0) return;
    assert.ok(made.size === made.lowerBound || !fits(buffers, made.size - 1));
    assert.throws(() => plan(buffers, { alignment: 1, capacity: made.size - 1 }), {
      code: "PLAN_DOES_NOT_FIT",
      proved: true,
    });
  });
  fc.assert(property, { seed: 1, numRuns: 400 });
});

test("perfect packings are found again, shuffled and mirrored, and always the same way", () => {
  const options = { capacity: 2 ** 20 };
  for (let seed = 0; seed < 10; seed++) {
    const random = seeded(seed);
    const buffers = shuffled(guillotine(seed < 5 ? 150 : 450, options.capacity, random), random);
    for (const variant of [buffers, mirrored(buffers)]) {
      const made = plan(variant, options);
      assertValid(variant, made);
      assert.equal(made.size, options.capacity);
      assert.deepEqual(plan(variant, options), made);
    }
  }
});

test("a search that runs out of time returns its best plan, or fails without claiming a proof", () => {
  const buffers = large("dense", 2000);
  const made = plan(buffers, { timeLimitMs: 20 });
  assertValid(buffers, made);
  assert.equal(made.optimal, false);
  assert.throws(() => plan(buffers, { capacity: made.lowerBound, timeLimitMs: 20 }), {
    code: "PLAN_DOES_NOT_FIT",
    proved: false,
  });
});

test("the room under a fixed buffer is used", () => {
  const buffers = [...large("chain", 3000), { lower: 0, upper: 4000, size: 64, offset: 2 ** 21 }];
  const made = plan(buffers);
  assertValid(buffers, made);
  assert.deepEqual([made.offsets.at(-1), made.size], [2 ** 21, 2 ** 21 + 64]);
});

test("a million buffers plan, and more than the limit are refused unread", () => {
  const buffers = Array.from({ length: 1e6 }, (_, i) => ({ lower: i, upper: i + 2, size: 64 }));
  const { size, offsets } = plan(buffers);
  assert.equal(size, 128);
  assert.ok(offsets.every((offset, i) => offset !== offsets[i + 1]));
  assert.throws(() => plan(new Array(2 ** 20 + 1)), invalid(/limit of 1048576; got 1048577/));
});

test("bad input names the buffer and the cause", () => {
  const one = { lower: 0, upper: 1, size: 64 };
  for (const size of [-1, 1.5, NaN, Infinity, 2 ** 53, "64", 64n, null, undefined]) {
    assert.throws(() => plan([one, { ...one, size }]), invalid(/^buffers\[1\]\.size must be/));
  }
  const cases = [
    [undefined, /buffers must be an array/],
    [[null], /buffers\[0\] must be an object/],
    [[{ ...one, id: "x", lower: 2 }], /"x" ends before it starts/],
    [[{ ...one, id: 1 }, one], /buffers\[1\]\.id must be unique/],
    [[{ ...one, id: NaN }], /id must be a string or a number/],
    [[{ ...one, alignment: 0 }], /buffers\[0\]\.alignment/],
    [[{ ...one, offset: 32 }], /offset of buffer 0 is not a multiple/],
    [[0, 1].map(() => ({ ...one, offset: 0 })), /buffers 0 and 1 overlap/],
    [[0, 1].map(() => ({ ...one, size: 2 ** 52 })), /below 2\^53 bytes/],
    [[{ ...one, aliasOf: "x" }], /aliasOf must be a known id/],
  ];
  for (const [buffers, message] of cases) assert.throws(() => plan(buffers), invalid(message));
  for (const options of [{ alignment: 0 }, { capacity: -1 }, { timeLimitMs: NaN }]) {
    assert.throws(() => plan([one], options), invalid(new RegExp(Object.keys(options)[0])));
  }
});

test("a stored version-1 plan binds", () => {
  const text = readFileSync(new URL("../samples/plan-v1.json", import.meta.url), "utf8");
  const stored = JSON.parse(text);
  const binding = createPool({ maxBytes: stored.size }).root.bind(stored);
  const base = binding.get("weights").ptr;
  const ids = ["input", "activated", "mean", "variance", 7, "empty"];
  assert.deepEqual(
    ids.map((id) => binding.get(id).byteLength),
    [1000, 900, 100, 100, 256, 0],
  );
  assert.deepEqual(
    ids.slice(0, 5).map((id) => binding.get(id).ptr - base),
    [512, 512, 1536, 1664, 512],
  );
});

test("a plan that was changed after it was bound is checked again", () => {
  const { root } = createPool();
  const changes = [
    [(p) => (p.offsets[1] = p.offsets[0]), /buffers 0 and 1 overlap/],
    [(p) => (p.offsets[1] += 1), /not a multiple/],
    [(p) => p.offsets.pop(), /3 buffers but 2 offsets/],
    [(p) => (p.buffers[0].upper = 3), /buffers 0 and 2 overlap/],
    [(p) => (p.buffers[2].lower = 1), /buffers 0 and 2 overlap/],
    [(p) => p.buffers.forEach((buffer) => (buffer.size += 64)), /past the plan's size/],
    [(p) => (p.buffers[2].id = 0), /unique/],
    [(p) => (p.buffers[1].aliasOf = 0), /not a valid alias/],
    [(p) => (p.buffers[1].offset = 64), /fixed offset/],
    [(p) => (p.buffers[p.offsets.indexOf(0)].alignment = 3), /powers of two|not a multiple/],
    [(p) => (p.buffers[1] = null), /must be an object/],
    [(p) => (p.contiguous = [[0, 2]]), /contiguous list/],
    [(p) => (p.size -= 64), /past the plan's size/],
    [(p) => (p.alignment = 0), /alignment/],
    [(p) => (p.version = 3), /unknown plan version 3/],
  ];
  for (const [change, message] of changes) {
    const made = plan(chain());
    root.bind(made).release();
    change(made);
    assert.throws(() => root.bind(made), invalid(message), String(change));
  }
  assert.throws(() => root.bind(plan(chain(), { alignment: 48 })), invalid(/powers of two/));
});

test("a valid change takes effect in new bindings only", () => {
  const { root } = createPool();
  const made = plan(chain());
  const gap = (binding) => binding.get(2).ptr - binding.get(0).ptr;
  const before = root.bind(made);
  made.size += 4096;
  made.offsets[2] = 8192;
  assert.deepEqual([gap(before), gap(root.bind(made))], [0, 8192 - made.offsets[0]]);
});

test("aliasOf does not excuse a longer overlap", () => {
  const made = plan(chain());
  made.offsets = [0, 0, 4096];
  made.buffers[1].aliasOf = 0;
  createPool().root.bind(made);
  made.buffers[0].upper = 3;
  assert.throws(() => createPool().root.bind(made), invalid(/not a valid alias/));
});
