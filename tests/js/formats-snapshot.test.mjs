import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import fc from "fast-check";
import { createPool } from "tensorheap";
import { tsImport } from "tsx/esm/api";

const { checkedSnapshot } = await tsImport(
  "../../pkg-template/inspect/read-snapshot.ts",
  import.meta.url,
);
const SAMPLE = readFileSync(new URL("../samples/snapshot-v1.json", import.meta.url), "utf8");

test("the sample of version 1 reads as it always has", () => {
  const { stats, sessions, blocks } = checkedSnapshot(JSON.parse(SAMPLE));
  assert.equal(stats.liveBytes, 1048576 + 4000 + 24);
  assert.equal(sessions.find(({ id }) => id === 1).label, "request");
  assert.deepEqual(
    blocks.filter(({ state }) => state === "live").map(({ label, bytes }) => [label, bytes]),
    [
      ["weights", 1048576],
      ["logits", 4000],
      [undefined, 24],
    ],
  );
});

test("a stored snapshot whose binding has all its bytes in the first of two blocks opens", () => {
  const stored = readFileSync(
    new URL("../samples/snapshot-v1-pieces.json", import.meta.url),
    "utf8",
  );
  const expected = JSON.parse(stored);
  Object.assign(expected.stats, { mappedBytes: 0, readBytes: 0 });
  assert.deepEqual(checkedSnapshot(JSON.parse(stored)), expected);
});

test("the sample of version 2 reads as it always has", () => {
  const stored = readFileSync(new URL("../samples/snapshot-v2.json", import.meta.url), "utf8");
  const { stats, blocks } = checkedSnapshot(JSON.parse(stored));
  assert.deepEqual([stats.liveBytes, stats.mappedBytes, stats.readBytes], [4000, 131072, 196500]);
  assert.deepEqual(
    blocks.filter(({ state }) => state === "mapped").map(({ label, pinned }) => [label, pinned]),
    [
      ["layer a", undefined],
      ["layer c", true],
    ],
  );
});

test("a bad snapshot is refused, with its cause", () => {
  for (const [damage, message] of [
    [(s) => (s.version = 3), /snapshot version 3 is unknown/],
    [(s) => (s.format = "other"), /format must be "tensorheap-snapshot", not "other"/],
    [(s) => delete s.stats, /stats must be an object, not undefined/],
    [(s) => (s.blocks = {}), /blocks must be an array/],
    [(s) => (s.blocks[1].size = "64"), /blocks\[1\]\.size must be a whole number, not "64"/],
    [(s) => (s.blocks[0].state = "LIVE"), /state must be one of live, mapped, cached, free/],
    [(s) => (s.blocks[1].address -= 64), /blocks\[1\] starts before/],
    [(s) => (s.blocks[0].session = 9), /session 9, which is not among/],
    [(s) => s.sessions.push(s.sessions[0]), /same id/],
    [(s) => s.blocks.shift(), /stats\.liveBytes is 1052600, but the blocks add up to 4024/],
  ]) {
    const snapshot = JSON.parse(SAMPLE);
    damage(snapshot);
    assert.throws(() => checkedSnapshot(snapshot), { code: "INVALID_ARGUMENT", message });
  }
});

const RENTALS = [
  (session, bytes, label) => session.empty("uint8", [bytes], { label }),
  (session, bytes) => session.empty("uint8", [bytes], { guard: true, alignment: 1024 }),
  (session, bytes) => session.empty("uint8", [bytes]).pin(),
  (session, bytes) => session.workspace(bytes),
  (session, bytes) => session.region(bytes + 512),
  (session, bytes) => void session.malloc(bytes),
  (session, bytes) => {
    const member = { dtype: "uint8", shape: [bytes] };
    return session.contiguous([member, member, member], { packed: bytes % 2 === 0 })[bytes % 3];
  },
];

test("the snapshot of any pool is read back unchanged", () => {
  const step = fc.record({
    rent: fc.constantFrom(...RENTALS),
    bytes: fc.oneof(fc.nat(3), fc.nat(100_000)),
    label: fc.string(),
    then: fc.constantFrom("keep", "keep", "release", "close"),
  });
  const options = fc.record({ debug: fc.boolean(), compact: fc.boolean() });
  const roundTrips = fc.property(options, fc.array(step, { size: "+1" }), (settings, steps) => {
    const pool = createPool(settings);
    for (const { rent, bytes, label, then } of steps) {
      const session = pool.session({ label });
      const rental = rent(session, bytes, label);
      if (then === "release") rental?.release();
      if (then === "close") session.close();
    }
    const stored = JSON.stringify(pool.snapshot());
    pool.dispose();
    assert.deepEqual(checkedSnapshot(JSON.parse(stored)), JSON.parse(stored));
  });
  fc.assert(roundTrips, { seed: 7, numRuns: 60 });
});

test("a mangled snapshot is either still sound or refused with a typed error", () => {
  const places = (value) =>
    typeof value === "object"
      ? Object.entries(value).flatMap(([key, child]) => [[value, key], ...places(child)])
      : [];
  const value = fc.oneof(fc.jsonValue(), fc.nat(), fc.constant(undefined));
  const mangled = fc.property(fc.nat(), value, (place, replacement) => {
    const holder = { snapshot: JSON.parse(SAMPLE) };
    const all = places(holder);
    const [parent, key] = all[place % all.length];
    parent[key] = replacement;
    let read;
    try {
      read = checkedSnapshot(holder.snapshot);
    } catch (error) {
      return assert.equal(error.code, "INVALID_ARGUMENT");
    }
    const sizes = ({ blocks }) => blocks.map(({ size, state }) => [size, state]);
    assert.deepEqual(sizes(read), sizes(JSON.parse(SAMPLE)));
  });
  fc.assert(mangled, { seed: 7, numRuns: 2000 });
});
